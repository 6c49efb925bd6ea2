"""One progress bar, in a terminal or a notebook."""

from typing import Any, Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from tqdm.auto import tqdm


class ProgressBar(BaseCallback):
    """Unlike SB3's, it is a widget in notebooks, shows the recent return, and closes when ``learn`` raises."""

    def __init__(self, enabled: bool) -> None:
        super().__init__()
        self._enabled = enabled
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _on_training_start(self) -> None:
        if self._enabled:
            total, completed = self.locals["total_timesteps"], self.model.num_timesteps
            self._bar = tqdm(total=total, initial=completed, unit="step", mininterval=0.5, smoothing=0.05)

    def _on_step(self) -> bool:
        if self._bar is not None:
            self._bar.update(min(self.num_timesteps, self._bar.total) - self._bar.n)
            if self.locals["dones"].any() and self.model.ep_info_buffer:
                returns = [episode["r"] for episode in list(self.model.ep_info_buffer)[-4:]]
                self._bar.set_postfix({"return": f"{np.mean(returns):.1f}"}, refresh=False)
        return True
