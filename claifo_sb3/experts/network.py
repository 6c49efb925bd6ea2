"""A state expert as plain arrays: small, free of pickles, and run without torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from claifo_sb3.common.files import FORMAT_VERSION, check_version, write_atomically

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class StateExpert:
    """A ReLU network from the state to an action in -1..1.

    :param layers: Each layer's weight ``(out, in)`` and bias.
    :param action_repeat: Simulator steps for each of its actions.
    """

    layers: list[tuple[np.ndarray, np.ndarray]]
    action_repeat: int

    def __call__(self, state: np.ndarray) -> np.ndarray:
        for weight, bias in self.layers[:-1]:
            state = np.maximum(weight @ state + bias, 0)
        weight, bias = self.layers[-1]
        return np.tanh(weight @ state + bias)

    def save(self, path: Path) -> None:
        arrays: dict = {"format_version": FORMAT_VERSION, "action_repeat": self.action_repeat}
        for index, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight{index}": weight.astype(np.float32), f"bias{index}": bias.astype(np.float32)}
        with write_atomically(path) as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> StateExpert:
        with np.load(path) as arrays:
            check_version({"format_version": int(arrays.get("format_version", 0))}, path)
            count = sum(name.startswith("weight") for name in arrays)
            return cls([(arrays[f"weight{i}"], arrays[f"bias{i}"]) for i in range(count)], int(arrays["action_repeat"]))
