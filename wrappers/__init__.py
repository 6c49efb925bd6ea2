"""The Gymnasium toolkit: visual mismatches, pixel observations and the imitation reward."""

from typing import TYPE_CHECKING

from claifo_sb3.wrappers.action_repeat import ActionRepeat
from claifo_sb3.wrappers.appearance import PRESETS, Appearance
from claifo_sb3.wrappers.effects.background import Background
from claifo_sb3.wrappers.effects.caption import Caption
from claifo_sb3.wrappers.effects.exposure import ExposureDrift
from claifo_sb3.wrappers.effects.geometry import CameraShake, Framing
from claifo_sb3.wrappers.frame_mismatch import FRAME_PRESETS, FrameMismatch, apply_frame_mismatch
from claifo_sb3.wrappers.lazy import make_lazy_getattr
from claifo_sb3.wrappers.observations import FrameStack, PixelObservation, RobotSensors
from claifo_sb3.wrappers.sparse_reward import SparseReward

if TYPE_CHECKING:
    from claifo_sb3.wrappers.imitation_reward import ImitationReward, VecImitationReward
    from claifo_sb3.wrappers.mujoco_render import MujocoRender
    from claifo_sb3.wrappers.scene_appearance import SceneAppearance

__getattr__ = make_lazy_getattr(
    __name__,
    {
        "ImitationReward": "imitation_reward",
        "VecImitationReward": "imitation_reward",
        "MujocoRender": "mujoco_render",
        "SceneAppearance": "scene_appearance",
    },
)

__all__ = [
    "FRAME_PRESETS",
    "PRESETS",
    "ActionRepeat",
    "Appearance",
    "Background",
    "CameraShake",
    "Caption",
    "ExposureDrift",
    "FrameMismatch",
    "FrameStack",
    "Framing",
    "ImitationReward",
    "MujocoRender",
    "PixelObservation",
    "RobotSensors",
    "SceneAppearance",
    "SparseReward",
    "VecImitationReward",
    "apply_frame_mismatch",
]
