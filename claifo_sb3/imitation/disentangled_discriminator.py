"""DisentanGAIL's discriminator, behind a preprocessor that is kept from learning which domain it sees."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from claifo_sb3.imitation.discriminators import Discriminator, make_output
from claifo_sb3.learner import losses
from claifo_sb3.learner.mlp import EnsembleMLP
from claifo_sb3.learner.rng import sample_normal, sample_uniform
from claifo_sb3.learner.update import DiscriminatorOutput

MAIN_LIMIT_BITS, PRIOR_LIMIT_BITS = 0.99, 0.001
_UPDATES_PER_BETA_STEP = 100
_WIDTH = 32


class DomainInformation(nn.Module):
    """Two MINE networks that estimate how much latents tell of the domain that they came from."""

    partition: Tensor

    def __init__(self, latent_dim: int) -> None:
        super().__init__()
        self.statistics = EnsembleMLP(latent_dim + 1, [_WIDTH, _WIDTH], 1, count=2)
        self.register_buffer("partition", torch.ones(2, 2))

    def _compute_scores(self, latents: Tensor, domain: Tensor, frozen: bool) -> tuple[Tensor, Tensor]:
        shuffled = domain[sample_uniform((len(domain),), domain.device).argsort()]
        pairs = torch.cat([latents.repeat(2, 1), torch.cat([domain, shuffled])], 1)
        joint, marginal = self.statistics(pairs, frozen)[..., 0].clamp(-20, 20).chunk(2, 1)
        return joint, marginal

    def forward(self, source: Tensor, target: Tensor, slot: int) -> tuple[Tensor, Tensor]:
        """The estimate in bits, whose gradient reaches the latents, and the loss that trains the estimators."""
        count = min(len(source), len(target))
        latents = torch.cat([source[:count], target[:count]])
        domain = (torch.arange(2 * count, device=latents.device) < count).float()[:, None]
        bits = (
            losses.estimate_mutual_information(*self._compute_scores(latents, domain, frozen=True)).max().clamp(min=0)
        )
        joint, marginal = self._compute_scores(latents.detach(), domain, frozen=False)
        # MINE's correction: divide by a moving average in place of the batch's own biased estimate.
        partition = marginal.exp().mean(1)
        self.partition[slot].lerp_(partition.detach(), 0.01)
        return bits, (partition / self.partition[slot].clone() - joint.mean(1)).sum()


class DisentangledDiscriminator(Discriminator):
    """Encodes each frame into a noisy latent, and classifies those of a stack and of its successor's newest frame."""

    reads_pixels = True
    beta: Tensor
    recent_bits: Tensor
    updates: Tensor

    def __init__(self, shape: tuple[int, ...], reward_form: str) -> None:
        super().__init__()
        self.frames, self.reward_form = shape[0] // 3, reward_form
        layers: list[nn.Module] = []
        for inputs, outputs in ((3, 16), (16, 16), (16, 2)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.Tanh()]
        self.preprocessor = nn.Sequential(*layers[:-1])
        latent_dim = (self.frames + 1) * (shape[1] // 8) * (shape[2] // 8)
        linear = [spectral_norm(nn.Linear(*sizes)) for sizes in ((latent_dim, _WIDTH), (_WIDTH, _WIDTH), (_WIDTH, 1))]
        self.net = nn.Sequential(linear[0], nn.ReLU(), linear[1], nn.ReLU(), linear[2])
        self.information = DomainInformation(latent_dim)
        self.log_lambda = nn.Parameter(torch.tensor(0.0))
        for name, start in (("beta", 0.5), ("recent_bits", 0.0), ("updates", 0.0)):
            self.register_buffer(name, torch.tensor(start))

    def _preprocess(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The latents' means, and a sample."""
        frames = torch.cat([pairs[:, : 3 * self.frames], pairs[:, -3:]], 1).reshape(-1, 3, *pairs.shape[2:])
        maps = self.preprocessor(frames.contiguous(memory_format=torch.channels_last)).float()
        mean, log_std = (half.reshape(len(pairs), -1) for half in maps.unbind(1))
        return mean, mean + 0.5 * log_std.tanh().exp() * sample_normal(mean.shape, mean.device)

    def forward(self, agent: Tensor, expert: Tensor, source_prior: Tensor, target_prior: Tensor) -> DiscriminatorOutput:
        sizes = [len(batch) for batch in (agent, expert, source_prior, target_prior)]
        means, samples = self._preprocess(torch.cat([agent, expert, source_prior, target_prior]))
        agent_z, expert_z, source_z, target_z = samples.split(sizes)
        agent_logits, expert_logits, *prior_logits = self.net(samples).float().flatten().split(sizes)
        loss = losses.compute_discriminator_loss(expert_logits, torch.cat([agent_logits, *prior_logits]))

        main_bits, main_fit = self.information(expert_z, agent_z, 0)
        prior_bits, prior_fit = self.information(source_z, target_z, 1)
        log_lambda = self.log_lambda + F.relu(math.log(1e-3) - self.log_lambda).detach()
        slack = PRIOR_LIMIT_BITS - prior_bits.detach().clamp(max=1)
        # At its floor, the multiplier may only rise.
        dual_loss = log_lambda * torch.where(self.log_lambda > math.log(1e-3), slack, slack.clamp(max=0))
        loss = loss + self.beta.clone() * main_bits + log_lambda.detach().exp() * prior_bits
        with torch.no_grad():
            self._adapt_beta(main_bits.clamp(max=1))
            # The noise is for training only. Rewards, terminal values and metrics are all of the means.
            agent_logits, expert_logits = self.net(means).float().flatten().split(sizes)[:2]
            reward = losses.REWARDS[self.reward_form](agent_logits)
        metrics = {"main_bits": main_bits, "prior_bits": prior_bits, "beta": self.beta, "lambda": log_lambda.exp()}
        return make_output(loss + main_fit + prior_fit + dual_loss, reward, expert_logits, agent_logits, **metrics)

    def _adapt_beta(self, bits: Tensor) -> None:
        self.recent_bits += bits / _UPDATES_PER_BETA_STEP
        self.updates += 1
        due = (self.updates >= _UPDATES_PER_BETA_STEP).float()
        direction = (self.recent_bits > MAIN_LIMIT_BITS).float() - (self.recent_bits < MAIN_LIMIT_BITS / 2).float()
        self.beta.mul_(1.5 ** (due * direction)).clamp_(1e-4, 5)
        self.recent_bits *= 1 - due
        self.updates *= 1 - due
