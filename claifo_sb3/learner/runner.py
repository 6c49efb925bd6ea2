"""Runs the update on the available hardware: eagerly, compiled, or captured as a CUDA graph."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

import torch
from torch import Tensor

from claifo_sb3.buffers.frame_store import StackPairs
from claifo_sb3.buffers.replay import Transitions
from claifo_sb3.learner.cuda_graph import Graphed
from claifo_sb3.learner.rng import use_seed
from claifo_sb3.learner.update import NamedTensors, Update, Views


def get_compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """``auto`` is bfloat16 only where the hardware has it; emulating it is far slower than float32."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        with torch.cuda.device(device):  # the test is of the current device
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", "CPU")) if device.type == "cpu" else device.type


class Batch(NamedTuple):
    """The input of one update."""

    agent: Transitions
    videos: list[StackPairs]
    seed: int | None = None  #: of the update's random draws. ``None`` uses the global generator.
    views: Views | None = None  #: if they were made ahead


class UpdateRunner:
    """Takes optimizer steps and sums their metrics on the device.

    A step is :meth:`start` and then :meth:`finish`. No weight changes between them, so the policy can act meanwhile.

    :param compile_update: Compile the losses with ``torch.compile``.
    :param cuda_graph: On CUDA, capture the whole step and replay it.
    """

    def __init__(
        self,
        update: Update,
        optimizers: Sequence[torch.optim.Optimizer],
        compile_update: bool = False,
        cuda_graph: bool = True,
    ) -> None:
        self.update, self._optimizers = update, optimizers
        self._groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._device = update.encoder.gain.device
        self._losses: Callable = torch.compile(update.__call__, dynamic=False) if compile_update else update
        self._run = Graphed(self._step, self._device, cuda_graph and bool(optimizers[0].defaults.get("capturable")))
        # Values that change between steps live in tensors, which a captured graph reads on each replay.
        self._noise_std = torch.zeros((), device=self._device)
        self._learning_rates = [torch.zeros((), device=self._device) for _ in self._groups]
        self._metric_names: list[str] = []
        self._metric_sums = torch.zeros(0)
        self._summed_step_count = self._step_count = 0
        self._batch: Batch | None = None
        self._pending_metrics: Future[NamedTensors] | None = None

    @property
    def is_started(self) -> bool:
        return self._batch is not None

    def add_views(self, batch: Batch) -> Batch:
        """The batch with its views, which :meth:`start` would otherwise make in the same way."""
        with use_seed(batch.seed):
            return batch._replace(views=batch.views or self.update.make_batch_views(batch.agent, batch.videos))

    def start(self, batch: Batch, noise_std: float, executor: Executor | None) -> None:
        """Take the next step's batch. With ``executor``, its gradients are computed there, to the same result."""
        self._noise_std.fill_(noise_std)
        self._batch = batch
        if executor is not None:
            self._pending_metrics = executor.submit(self._compute_gradients, batch)

    def finish(self, learning_rates: Sequence[float]) -> None:
        """Step the optimizers. ``learning_rates`` has one for each of their groups."""
        for group, tensor, rate in zip(self._groups, self._learning_rates, learning_rates, strict=True):
            group["lr"] = tensor.fill_(rate) if self._run.captures else rate
        batch, pending_metrics = self._batch, self._pending_metrics
        self._batch = self._pending_metrics = None
        assert batch is not None
        if self._run.captures:
            self._run([*batch.agent, *itertools.chain(*batch.videos)])
        else:
            self._apply_gradients(pending_metrics.result() if pending_metrics else self._compute_gradients(batch))
        self._step_count += 1
        self._summed_step_count += 1

    def wait_for_gradients(self) -> None:
        """Block until no other thread uses the networks. An error there is left for :meth:`finish` to raise."""
        if self._pending_metrics is not None:
            self._pending_metrics.exception()

    def cancel(self) -> None:
        """Discard the step that was started, if any."""
        self.wait_for_gradients()
        self._batch = self._pending_metrics = None

    def _step(self, tensors: list[Tensor]) -> None:
        fields = len(Transitions._fields)
        pairs = itertools.batched(tensors[fields:], len(StackPairs._fields), strict=True)
        batch = Batch(Transitions(*tensors[:fields]), [StackPairs(*pair) for pair in pairs])
        self._apply_gradients(self._compute_gradients(batch))

    def _compute_gradients(self, batch: Batch) -> NamedTensors:
        for optimizer in self._optimizers:
            optimizer.zero_grad()
        if batch.seed is not None:
            batch = self.add_views(batch)
        try:
            with use_seed(None if batch.seed is None else batch.seed + 1):
                loss, metrics = self._losses(batch.agent, batch.videos, self._noise_std, batch.views)
            loss.backward()
        except RuntimeError as error:
            if self._losses is self.update or self._step_count:
                raise
            warnings.warn(f"torch.compile failed, so training runs eagerly: {error}", stacklevel=2)
            self._losses = self.update
            return self._compute_gradients(batch)
        return metrics

    def _apply_gradients(self, metrics: NamedTensors) -> None:
        for optimizer in self._optimizers:
            optimizer.step()
        self.update.update_targets()
        if not self._metric_names:
            self._metric_names, self._metric_sums = list(metrics), torch.zeros(len(metrics), device=self._device)
        self._metric_sums += torch.stack(list(metrics.values()))

    def check_finite(self) -> None:
        finite = self._metric_sums.isfinite()
        if not finite.all():
            names = ", ".join(
                name for name, is_finite in zip(self._metric_names, finite.tolist(), strict=True) if not is_finite
            )
            raise FloatingPointError(
                f"Training stopped on a non-finite loss: {names}. Lower learning_rate, or check your augmentation "
                "or extractor. Earlier checkpoints are intact."
            )

    def pop_metrics(self) -> dict[str, float]:
        """Each metric's mean since the last call."""
        means = (
            dict(zip(self._metric_names, (self._metric_sums / self._summed_step_count).tolist(), strict=True))
            if self._summed_step_count
            else {}
        )
        self._metric_sums.zero_()
        self._summed_step_count = 0
        return means
