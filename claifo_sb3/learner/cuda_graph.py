"""CUDA graphs. The networks are so small that launching their kernels one by one takes longer than running them."""

import gc
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP_CALLS = 3


class Graphed[Output]:
    """Calls a function of tensors on ``device``. With ``capture``, on CUDA, it replays a graph after a few calls.

    A replay overwrites the tensors that the last call returned, and repeats nothing that the function did on the host.
    """

    _output: Output

    def __init__(self, function: Callable[[list[Tensor]], Output], device: torch.device, capture: bool) -> None:
        self._function, self._device = function, device
        self.captures = capture and device.type == "cuda"
        self.graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._calls = 0

    def __call__(self, tensors: Sequence[Tensor]) -> Output:
        if not self.captures:
            return self._function([tensor.to(self._device) for tensor in tensors])
        if [tensor.shape for tensor in tensors] != [static.shape for static in self._inputs]:
            self._inputs = [torch.empty_like(tensor, device=self._device) for tensor in tensors]
            self.graph, self._calls = None, 0
        with torch.cuda.device(self._device):
            for static, tensor in zip(self._inputs, tensors, strict=True):
                static.copy_(tensor, non_blocking=True)
            self._calls += 1
            if self._calls <= _WARM_UP_CALLS:
                return self._warm_up() if self._calls < _WARM_UP_CALLS else self._detect_host_sync()
            self.graph = self.graph or self._capture()
            self.graph.replay()
        return self._output

    def _warm_up(self) -> Output:
        # Capture needs a few real calls first, on a side stream.
        side, main = torch.cuda.Stream(), torch.cuda.current_stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            output = self._function(self._inputs)
        main.wait_stream(side)
        return output

    def _detect_host_sync(self) -> Output:
        """Detect host synchronizations beforehand: they break a capture, and torch does not recover from that."""
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self._warm_up()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        if syncs := [warning for warning in caught if "called a synchronizing" in str(warning.message)]:
            location = f"{syncs[0].filename}:{syncs[0].lineno}"
            warnings.warn(f"{location} waits for the GPU, so training runs eagerly, with no CUDA graph.", stacklevel=2)
            self.captures = False
        return output

    def _capture(self) -> torch.cuda.CUDAGraph:
        gc.collect()  # freeing another graph during the capture would break it
        graph = torch.cuda.CUDAGraph()
        try:
            # Torch's default capture stream belongs to the device of the process's first capture.
            with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                self._output = self._function(self._inputs)
        except RuntimeError as error:
            raise RuntimeError(
                "A CUDA graph could not be captured. Restart Python and pass cuda_graph=False."
            ) from error
        return graph
