"""The DDPG/TD3 policy: one encoder, a deterministic actor and twin critics."""

import copy
import math
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, get_actor_critic_arch
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.learner.encoder import ContrastiveExtractor, Encoder
from claifo_sb3.learner.flow import FLOW_DIM, compute_coarse_flow
from claifo_sb3.learner.mlp import EnsembleMLP
from claifo_sb3.learner.optimizers import polyak_update

_FLOW_SCALE = 0.5  # gives a walker's flow about the standard deviation of its latents


class CLAIfOPolicy(BasePolicy):
    """Serves as both ``CnnPolicy`` and ``MultiInputPolicy``. The extractor sees pixels only.

    Training moves ``encoder`` and ``actor``, and explores with them. ``predict`` uses their running average.

    :param net_arch: Hidden widths of actor and critics, or ``{"pi": [...], "qf": [...]}``.
    :param layer_norm: Normalize their hidden layers.
    :param n_critics: How many critics.
    :param features_extractor_class: The encoder.
    :param features_extractor_kwargs: Its arguments.
    :param optimizer_class: The optimizer of every network. Adam is fused.
    :param optimizer_kwargs: Its arguments.
    :param flow: Set by the algorithm, from its ``policy_flow``.
    :param clones: Set by the algorithm, from its ``cloning_weight``. The actor is then the sum of two networks: a
        residual that the critics train, and one that clones the videos.
    :param color_count: Set by the algorithm, from its own.
    :param stack_size: Set by the algorithm, from its env.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        lr_schedule: Schedule | None = None,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        layer_norm: bool = True,
        n_critics: int = 2,
        features_extractor_class: type[BaseFeaturesExtractor] = ContrastiveExtractor,
        features_extractor_kwargs: dict[str, Any] | None = None,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        flow: bool = False,
        stack_size: int | None = None,
        clones: bool = False,
        color_count: int = 0,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            features_extractor_class,
            features_extractor_kwargs,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
            squash_output=True,
        )
        self.net_arch = [256, 256] if net_arch is None else net_arch
        self.observation_spec, self.flow, self.clones = ObservationSpec(observation_space, stack_size), flow, clones
        spec = self.observation_spec
        self.encoder = Encoder(
            spec.pixel_space, features_extractor_class, color_count, **self.features_extractor_kwargs
        )
        self.policy_camera_encoder: Encoder | None = None
        if spec.policy_camera is not None:
            self.policy_camera_encoder = Encoder(spec.policy_camera.pixel_space, features_dim=self.encoder.latent_dim)
        state_dim = len(spec.cameras) * self.encoder.latent_dim + spec.sensor_dim + flow * FLOW_DIM
        self.action_dim = action_dim = math.prod(action_space.shape)
        actor_arch, critic_arch = get_actor_critic_arch(self.net_arch)
        self.actor = EnsembleMLP(state_dim, actor_arch, action_dim, 1 + clones, layer_norm)
        self.actor.get_layers()[-1][0].detach()[1:] = 0  # the cloned network adds nothing until it is trained
        self.critic = EnsembleMLP(state_dim + action_dim, critic_arch, 1, n_critics, layer_norm)
        self.critic_target = copy.deepcopy(self.critic).requires_grad_(False)
        self.averaged = copy.deepcopy(nn.ModuleList(self._get_acting_modules())).requires_grad_(False)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("observation_space", "action_space", "net_arch", "optimizer_class", "optimizer_kwargs", "flow")
        names += ("features_extractor_class", "features_extractor_kwargs")  # type: ignore[assignment]
        derived = {"layer_norm": self.actor.layer_norm, "n_critics": self.critic.count, "clones": self.clones}
        derived |= {"stack_size": self.observation_spec.frames, "color_count": self.encoder.color_count}
        return {name: getattr(self, name) for name in names} | derived

    def get_encoders(self) -> list[Encoder]:
        """One encoder for each camera."""
        return [self.encoder] if self.policy_camera_encoder is None else [self.encoder, self.policy_camera_encoder]

    def _get_acting_modules(self) -> list[nn.Module]:
        return [*self.get_encoders(), self.actor]

    def set_training_mode(self, mode: bool) -> None:
        if self.training != mode:  # SB3 asks on every step, and walking the modules costs as much as a forward pass
            self.train(mode)

    @staticmethod
    def make_state(parts: list[Tensor], flow: Tensor | None) -> Tensor:
        """The input of the actor and the critics, from each camera's latents, the sensors and the flow."""
        return torch.cat([*parts, *([] if flow is None else [_FLOW_SCALE * flow])], -1)

    def compute_action(self, state: Tensor, actor: nn.Module | None = None) -> Tensor:
        """The action in -1..1 for a state. By default the latest actor's."""
        return (actor or self.actor)(state).sum(0).tanh()

    def _run_modules(self, parts: list[Tensor], modules: list[nn.Module]) -> Tensor:
        *encoders, actor = modules
        latents = [encoder(stacks) for encoder, stacks in zip(encoders, parts, strict=False)]
        sensors = [part.float() for part in parts[len(encoders) :]]
        flow = compute_coarse_flow(parts[0]) if self.flow else None
        return self.compute_action(self.make_state([*latents, *sensors], flow), actor)

    def forward(self, observation: PyTorchObs, deterministic: bool = True) -> Tensor:
        return self._run_modules(self.observation_spec.split_observations(observation), list(self.averaged))

    @torch.no_grad()
    def update_average(self, weight: float) -> None:
        """Move the averaged modules towards the latest ones by ``weight``."""
        modules = self._get_acting_modules()
        latest = (parameter for module in modules for parameter in module.parameters())
        pairs = [pair for pair in zip(self.averaged.parameters(), latest, strict=True) if pair[0] is not pair[1]]
        polyak_update([average for average, _ in pairs], [parameter for _, parameter in pairs], weight)
        buffers = [buffer for module in modules for buffer in module.buffers()]
        torch._foreach_copy_(list(self.averaged.buffers()), buffers)

    @torch.inference_mode()
    def compute_latest_actions(self, parts: list[Tensor]) -> Tensor:
        """The latest weights' actions in -1..1 for :meth:`ObservationSpec.split_observations`, with no checks."""
        return self._run_modules(parts, self._get_acting_modules())

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        return self(observation)
