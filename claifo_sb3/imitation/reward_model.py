"""The learned imitation reward, for use outside the update."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import get_device
from torch import Tensor

from claifo_sb3.alignment import Alignment
from claifo_sb3.buffers.frame_store import FrameStore, StackPairs
from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.imitation.discriminators import LatentDiscriminator
from claifo_sb3.learner.encoder import Encoder
from claifo_sb3.learner.flow import compute_coarse_flow
from claifo_sb3.serialization.archive import Location, open_archive, write_archive
from claifo_sb3.serialization.json_codec import decode
from claifo_sb3.serialization.schema import REWARD_MODEL_KEYS, check_keys
from claifo_sb3.videos import ExpertVideos

_STACKS_PER_PASS = 512


class RewardModel:
    """An encoder and a discriminator, which give the reward of two observations ``gap`` steps apart.

    Get one from ``CLAIfO.reward_model``, ``DiscriminatorCallback.reward_model`` or :meth:`load`.
    """

    def __init__(
        self,
        encoder: Encoder,
        discriminator: LatentDiscriminator,
        gap: int,
        blank_padding: bool = False,
        alignment: Alignment | None = None,
    ) -> None:
        self.encoder, self.discriminator = encoder, discriminator
        self.gap, self.blank_padding, self.alignment = gap, blank_padding, alignment

    def compute_rewards(self, earlier: Tensor, later: Tensor) -> Tensor:
        """Rewards ``(B,)`` for stacks ``(B, 3 * frames, H, W)`` in 0..255."""
        return self.compute_reward_terms(earlier, later)[0]

    @torch.no_grad()
    def compute_reward_terms(self, earlier: Tensor, later: Tensor) -> tuple[Tensor, Tensor]:
        """The rewards of :meth:`compute_rewards`, and those that would repeat forever if ``later`` were terminal."""
        stacks = torch.cat([earlier, later]).to(self.encoder.gain.device)
        pairs = torch.cat(self.encoder(stacks).chunk(2), 1)
        if self.discriminator.reads_flow:
            pairs = self.discriminator.append_flow(pairs, compute_coarse_flow(stacks[len(earlier) :]))
        return self.discriminator.compute_reward_terms(pairs)

    @torch.no_grad()
    def compute_stored_rewards(self, pairs: StackPairs) -> Tensor:
        """:meth:`compute_rewards` for pairs from a frame store, with its cached flow and frozen features."""
        encoder = self.encoder
        latents = (
            encoder.embed(pairs.features.flatten(0, 1)) if encoder.is_frozen else encoder(pairs.stacks.flatten(0, 1))
        )
        inputs = self.discriminator.append_flow(latents.view(len(pairs.stacks), -1), pairs.flow[:, 1])
        return self.discriminator.compute_reward_terms(inputs)[0]

    def bind_observation_space(self, observation_space: Any) -> ObservationReward:
        """This reward as a function of two batches of an env's observations."""
        return ObservationReward(self, ObservationSpec(observation_space, self.encoder.space.shape[0] // 3))

    def score(self, video: Any, align: bool = False, fps: float | None = None) -> float:
        """The mean reward per step of one or more videos.

        :param video: Anything that :meth:`ExpertVideos.load` takes.
        :param align: Whether the video is in the expert's appearance, and not the agent's.
        :param fps: The agent's steps per second, for video files. By default each frame is one step.
        """
        channels, height, width = self.encoder.space.shape
        episodes = ExpertVideos.load(video, (height, width), fps).episodes
        rewards = []
        for episode in episodes:
            frames = self.alignment(episode) if align and self.alignment else episode
            store = FrameStore.from_episodes([frames], channels // 3, self.blank_padding, torch.device("cpu"))
            for ids in np.array_split(np.arange(1, len(frames)), -(-len(frames) // _STACKS_PER_PASS)):
                rewards.append(
                    self.compute_rewards(store.gather_stacks((ids - self.gap).clip(0)), store.gather_stacks(ids))
                )
        return float(torch.cat(rewards).mean())

    def save(self, path: Location) -> None:
        """Save the reward, atomically. It holds no frames of the videos."""
        encoder, discriminator = self.encoder, self.discriminator
        data = {
            "space": encoder.space,
            "extractor_class": type(encoder.extractor),
            "extractor_kwargs": encoder.extractor_kwargs,
            "color_count": encoder.color_count,
            "discriminator_arch": discriminator.hidden,
            "reward_form": discriminator.reward_form,
            "gradient_penalty": discriminator.penalty_weight,
            "penalty_form": discriminator.penalty_form,
            "discriminator_flow": discriminator.reads_flow,
            "gap": self.gap,
            "blank_padding": self.blank_padding,
            "alignment": self.alignment,
        }
        weights = {"encoder": encoder.state_dict(), "discriminator": discriminator.state_dict()}
        write_archive(path, "RewardModel", data, weights)

    @classmethod
    def load(
        cls, path: Location, device: torch.device | str = "auto", custom_objects: dict[str, Any] | None = None
    ) -> RewardModel:
        """Load a frozen reward. No code from the file is run; pass your own extractor in ``custom_objects``."""
        with open_archive(path, "RewardModel") as archive:
            check_keys(archive.data, REWARD_MODEL_KEYS, archive.name)
            data, weights = (
                decode(archive.data, custom_objects or {}, "reward"),
                archive.read_weights(get_device(device)),
            )
        encoder = Encoder(data["space"], data["extractor_class"], data["color_count"], **data["extractor_kwargs"])
        options = ("discriminator_arch", "reward_form", "gradient_penalty", "penalty_form", "discriminator_flow")
        discriminator = LatentDiscriminator(encoder.latent_dim, *(data[key] for key in options))
        for name, module in (("encoder", encoder), ("discriminator", discriminator)):
            module.load_state_dict(weights[name])
            module.to(get_device(device)).requires_grad_(False).eval()
        return cls(encoder, discriminator, data["gap"], data["blank_padding"], data["alignment"])


class ObservationReward:
    """What ``ImitationReward`` calls: two batches of observations in, arrays of rewards and absorbing rewards out."""

    def __init__(self, model: RewardModel, spec: ObservationSpec) -> None:
        if spec.pixel_space.shape != model.encoder.space.shape:
            raise ValueError(
                f"The reward was trained on stacks of {model.encoder.space.shape} and the env's are "
                f"{spec.pixel_space.shape}. Use the same size and frame_stack."
            )
        self.model, self.spec, self.gap = model, spec, model.gap

    def __call__(self, earlier: Any, later: Any) -> list[np.ndarray]:
        stacks = (torch.from_numpy(np.array(self.spec.get_stacks(batch))) for batch in (earlier, later))
        return [rewards.cpu().numpy() for rewards in self.model.compute_reward_terms(*stacks)]
