"""The hyperparameters of collection and of SB3's training loop, and checks on any algorithm's arguments."""

import inspect
from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.noise import ActionNoise

from claifo_sb3.common.hyperparameters import Interval, check_values, declare, get_declarations
from claifo_sb3.imitation.hyperparameters import RewardHyperparameters
from claifo_sb3.learner.hyperparameters import ControlHyperparameters


def _check_noise_schedule(name: str, value: Any) -> None:
    if not isinstance(value, tuple | list) or len(value) != 3:
        raise ValueError(f"{name} must be (first std, last std, steps between), not {value!r}.")
    for entry in value:
        Interval(0)(f"Each entry of {name}", entry)


def _check_train_freq(name: str, value: Any) -> None:
    if isinstance(value, tuple | list) and (
        len(value) != 2 or getattr(value[1], "value", value[1]) not in ("step", "episode")
    ):
        raise ValueError(f"{name} must be a number of steps, (count, 'step') or (count, 'episode'), not {value!r}.")
    Interval(1, integer=True)(name, value[0] if isinstance(value, tuple | list) else value)


@dataclass(kw_only=True, eq=False, repr=False)
class LoopHyperparameters:
    """Read by collection and by SB3's ``learn``."""

    train_freq: Any = declare(
        4, _check_train_freq, 'Steps of the ``VecEnv`` between updates, or a tuple such as ``(1, "episode")``.'
    )
    gradient_steps: int = declare(
        None,
        Interval(-1, integer=True, optional=True),
        "Updates each time. ``None`` is one for each env, so more envs do not mean fewer updates.",
    )
    noise_schedule: tuple[float, float, int] = declare(
        (1.0, 0.2, 20_000),
        _check_noise_schedule,
        "The action noise's first and last standard deviation, and the steps between them.",
    )
    action_noise: ActionNoise | None = declare(None, None, "SB3 noise to explore with, in place of ``noise_schedule``.")
    stats_window_size: int = declare(100, Interval(1, integer=True), "Episodes in the logged means.")
    tensorboard_log: str | None = declare(None, None, "A directory for TensorBoard logs.")
    policy_kwargs: dict[str, Any] = declare(None, None, "See :class:`~claifo_sb3.learner.policy.CLAIfOPolicy`.")
    verbose: int = declare(0, None, "1 prints the logs.")
    seed: int | None = declare(None, None, "On CPU, the same seed gives the same policy.")
    device: Any = declare("auto", None, "``auto``, ``cpu``, ``cuda`` or ``cuda:N``.")


def get_argument_names(algorithm: type) -> set[str]:
    """The keywords of an algorithm's constructor, including those that a subclass passes on as ``**kwargs``."""
    parameters = inspect.signature(algorithm).parameters.values()
    names = {
        parameter.name
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    return {*names, *get_declarations(algorithm), "policy"} - {"env", "_init_setup_model"}


def check_hyperparameters(values: dict[str, Any]) -> None:
    """Validate the entries of ``values`` that every algorithm shares, without building one."""
    for group in (LoopHyperparameters, ControlHyperparameters, RewardHyperparameters):
        check_values(group, values)
