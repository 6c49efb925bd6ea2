"""The discriminator's part of an update."""

from dataclasses import dataclass

import torch
from torch import Tensor

from claifo_sb3.buffers.frame_store import StackPairs
from claifo_sb3.imitation.discriminators import Discriminator
from claifo_sb3.learner.augmentations import Augmentation
from claifo_sb3.learner.update import DiscriminatorOutput, Update, Views


@dataclass
class EncodingDiscriminatorLoss:
    """No gradient reaches the encoder. The update's views and latents are reused where they are the same."""

    discriminator: Discriminator
    augment: Augmentation | None

    def make_views(self, update: Update, agent: StackPairs, videos: list[StackPairs]) -> list[Tensor | None]:
        reads_pixels = self.discriminator.reads_pixels

        def make_inputs(pairs: StackPairs) -> Tensor:
            if reads_pixels:
                return update.make_views(pairs.stacks, self.augment, update.encoder)
            return update.make_inputs(pairs, self.augment)

        is_shared = self.augment is update.augment and not (reads_pixels and update.encoder.is_frozen)
        return [None if is_shared else make_inputs(agent), *map(make_inputs, videos)]

    def __call__(
        self, update: Update, pairs: list[StackPairs], views: Views, latents: list[Tensor | None]
    ) -> DiscriminatorOutput:
        discriminator, batches = self.discriminator, []
        with torch.no_grad():
            for each, view, known in zip(pairs, views.discriminator, latents, strict=True):
                inputs = views.agent if view is None else view
                if not discriminator.reads_pixels:
                    inputs = update.append_moments(update.embed(inputs), each) if known is None else known.detach()
                batches.append(discriminator.append_flow(inputs.flatten(1, 2), each.flow[:, 1]))
        return discriminator(*batches)
