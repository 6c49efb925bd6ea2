"""The properties of a training env that its spaces do not state, and that deployment needs."""

import re
from typing import Any, TypedDict

from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecTransposeImage, unwrap_vec_wrapper

from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.common.vec_env import get_step_rate


class EnvDescription(TypedDict, total=False):
    """A key is missing where its value is unknown."""

    #: The env's id, or the class name of an env that is not registered.
    name: str
    #: Agent steps per simulated second.
    step_rate: float | None
    #: Whether the env's images are channels-last, and SB3 transposes them for the model.
    is_transposed: bool
    #: Whether an episode's first stack is padded with zeros, and not with its first frame.
    blank_padding: bool
    #: The width over height of ``render()``.
    aspect_ratio: float


def describe_env(env: VecEnv, reset_observations: Any = None) -> EnvDescription:
    """Describe ``env`` without resetting or stepping it.

    :param reset_observations: The result of a reset that was the env's last call. Rendering needs one.
    """
    # str() is used because an EnvSpec that holds a lambda cannot be sent from a subprocess.
    match = re.search(r"<([^<>]+?)(?: instance)?>", env.env_method("__str__", indices=0)[0])
    transposer = unwrap_vec_wrapper(env, VecTransposeImage)
    description = EnvDescription(
        name=match[1] if match else type(env.unwrapped).__name__,
        step_rate=get_step_rate(env),
        is_transposed=transposer is not None and not transposer.skip,
    )
    if reset_observations is None:
        padding_type = env.get_attr("padding_type", 0)[0] if env.has_attr("padding_type") else None
        description["blank_padding"] = padding_type == "zero" or unwrap_vec_wrapper(env, VecFrameStack) is not None
        return description
    stacks = ObservationSpec.from_env(env).get_stacks(reset_observations)
    description["blank_padding"] = bool(stacks.any() and not stacks[:, :3].any())
    if env.render_mode == "rgb_array":
        height, width = env.env_method("render", indices=0)[0].shape[:2]
        description["aspect_ratio"] = width / height
    return description
