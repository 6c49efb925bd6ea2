"""Learn control from expert videos that look different from the agent's world."""

from pathlib import Path
from typing import TYPE_CHECKING

# In a clone, which Python prefers to the installed package when started there, two sub-packages lie beside this one.
if not Path(__file__).with_name("wrappers").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

from claifo_sb3 import presets, wrappers
from claifo_sb3.common import native
from claifo_sb3.envs import make_env, register_envs
from claifo_sb3.wrappers.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from claifo_sb3.algorithms.baselines import DisentanGAIL, DrQv2, LAIfO, PatchAIL
    from claifo_sb3.algorithms.claifo import CLAIfO
    from claifo_sb3.alignment import align_appearance
    from claifo_sb3.deployment.camera_policy import CameraPolicy
    from claifo_sb3.deployment.export import export_policy
    from claifo_sb3.deployment.sharing import write_model_card
    from claifo_sb3.experiments.latents import plot_latents
    from claifo_sb3.experts import record
    from claifo_sb3.imitation.callback import DiscriminatorCallback
    from claifo_sb3.imitation.reward_model import RewardModel
    from claifo_sb3.learner.encoder import ContrastiveExtractor
    from claifo_sb3.learner.pretrained import PretrainedExtractor
    from claifo_sb3.videos import ExpertVideos

native.use_huge_pages()
native.load_triton()

__getattr__ = make_lazy_getattr(
    __name__,
    {
        "CLAIfO": "algorithms.claifo",
        "CameraPolicy": "deployment.camera_policy",
        "ContrastiveExtractor": "learner.encoder",
        "DiscriminatorCallback": "imitation.callback",
        "DisentanGAIL": "algorithms.baselines",
        "DrQv2": "algorithms.baselines",
        "ExpertVideos": "videos",
        "LAIfO": "algorithms.baselines",
        "PatchAIL": "algorithms.baselines",
        "PretrainedExtractor": "learner.pretrained",
        "RewardModel": "imitation.reward_model",
        "align_appearance": "alignment",
        "export_policy": "deployment.export",
        "plot_latents": "experiments.latents",
        "record": "experts",
        "write_model_card": "deployment.sharing",
    },
)

__all__ = [
    "CLAIfO",
    "CameraPolicy",
    "ContrastiveExtractor",
    "DiscriminatorCallback",
    "DisentanGAIL",
    "DrQv2",
    "ExpertVideos",
    "LAIfO",
    "PatchAIL",
    "PretrainedExtractor",
    "RewardModel",
    "align_appearance",
    "export_policy",
    "make_env",
    "plot_latents",
    "presets",
    "record",
    "wrappers",
    "write_model_card",
]

register_envs()
