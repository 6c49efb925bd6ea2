"""The state of a ``VecNormalize`` as plain values."""

import contextlib
from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize


def _get_sensor_moments(env: VecNormalize) -> dict[str, RunningMeanStd]:
    return env.obs_rms if env.norm_obs and isinstance(env.obs_rms, dict) else {}


def get_normalization_statistics(env: VecNormalize) -> dict[str, Any]:
    """``sensors`` has the ``mean``, ``var`` and ``count`` of each normalized key, and ``returns`` those of returns."""
    sensors = {key: dict(vars(moments)) for key, moments in _get_sensor_moments(env).items()}
    return {"sensors": sensors, "returns": dict(vars(env.ret_rms)), "clip": env.clip_obs, "epsilon": env.epsilon}


def restore_normalization_statistics(env: VecNormalize | None, statistics: dict[str, Any]) -> None:
    sensors = {} if env is None else _get_sensor_moments(env)
    if sensors.keys() != statistics["sensors"].keys():
        raise ValueError(
            f"The model was trained with VecNormalize on the keys {list(statistics['sensors'])}, and this env "
            f"normalizes {list(sensors)}. Pass the same norm_obs_keys to VecNormalize."
        )
    if env is not None:
        for key, moments in sensors.items():
            vars(moments).update(statistics["sensors"][key])
        vars(env.ret_rms).update(statistics["returns"])


@contextlib.contextmanager
def freeze_normalization(env: VecNormalize | None) -> Iterator[None]:
    """Keep resets and steps that are not training data out of the statistics."""
    if env is None or not env.training:
        yield
        return
    env.training = False
    try:
        yield
    finally:
        env.training = True
