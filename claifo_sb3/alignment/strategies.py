"""The strategies that fit a color map from one domain to the agent's. Each returns a candidate map."""

import numpy as np
import torch
from torch import Tensor

from claifo_sb3.alignment.color_map import ColorMap, ColorMapTrainer, RegressionBatch, encode_pixels
from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.domains import VideoSample
from claifo_sb3.alignment.initial_frames import InitialFrames
from claifo_sb3.alignment.patches import CENTER, EXPERT_PATCHES_PER_ROW, Patches, find_nearest, gather_per_row
from claifo_sb3.alignment.probe import AgentFrames
from claifo_sb3.alignment.scene_renders import SceneRenders

# The weights of color and shape in successive rounds. Color is meaningless at first and dominates as the map improves.
_FEATURE_WEIGHTS = ((0, 1), (0.5, 1), (1, 1), (1, 0.7), (1, 0.5))


class FitProblem:
    """The inputs that all strategies share, for one domain.

    :param mask: The pixels that the videos show.
    :param renders: The env's scene, if it can be rendered at the size of these frames.
    """

    def __init__(
        self,
        expert: VideoSample,
        agent_frames: AgentFrames,
        agent_patches: Patches,
        mask: np.ndarray,
        config: AlignmentConfig,
        rng: np.random.Generator,
        renders: SceneRenders | None = None,
    ) -> None:
        self.expert, self.expert_frames, self.first_frames = expert, expert.frames, expert.first_frames
        self.renders = renders
        self.agent_frames, self.agent_patches = agent_frames, agent_patches
        self.mask, self.config, self.rng = mask, config, rng
        self.expert_patches = Patches(self.expert_frames, EXPERT_PATCHES_PER_ROW, rng, mask)
        self.initial_frames = InitialFrames(self.first_frames, agent_frames.resets, mask, config)

    def create_trainer(self) -> ColorMapTrainer:
        return ColorMapTrainer(self.expert_frames.shape[1:3], self.config.steps_per_round)


def fit_gains(problem: FitProblem) -> ColorMap:
    """One gain for each channel, which cannot erase anything."""
    return ColorMap.from_gains(problem.mask.shape, problem.initial_frames.estimate_gains())


def fit_by_matching(problem: FitProblem, use_rarity: bool = False) -> ColorMap:
    """Alternate between matching patches and regressing on the matches.

    :param use_rarity: Also match rare colors to rare colors. It finds a low-contrast robot but fits a floor less well.
    """
    trainer, config, mapped = problem.create_trainer(), problem.config, problem.expert_patches.colors
    for index in range(config.matching_rounds):
        color_weight, shape_weight = _FEATURE_WEIGHTS[min(index, len(_FEATURE_WEIGHTS) - 1)]
        batch = _match_patches(problem, mapped, color_weight, shape_weight, use_rarity)
        if index < config.initial_frame_rounds:
            inputs, targets = _sample_initial_pairs(problem, len(batch.inputs) // 2)
            batch = batch.concatenate(RegressionBatch(inputs, targets, batch.weights.mean().expand(len(inputs))))
        trainer.train_round(batch, 1e-2 * 0.8 ** (index / 2), use_columns=index >= config.rounds_without_columns)
        mapped = problem.expert_patches.map_colors(trainer.color_map)
    return trainer.color_map


def fit_illumination(problem: FitProblem) -> ColorMap | None:
    """Regress on a smooth gain for each channel, if that explains the initial frames."""
    batch = problem.initial_frames.build_illumination_batch(problem.expert_patches, problem.rng)
    if batch is None:
        return None
    trainer = problem.create_trainer()
    for index in range(problem.config.illumination_rounds):
        trainer.train_round(batch, 1e-2 * 0.7**index)
    return trainer.color_map


def fit_background(problem: FitProblem) -> ColorMap:
    """Recolor only the background, for videos whose foreground already matches.

    Patch matches supply what the initial frames cannot: the occluded background, and parts that start elsewhere.
    """
    initial_batch = batch = problem.initial_frames.build_background_batch(problem.expert_patches, problem.rng)
    trainer = problem.create_trainer()
    for index in range(problem.config.background_rounds):
        if index >= problem.config.initial_frame_rounds:
            mapped = problem.expert_patches.map_colors(trainer.color_map)
            matches = _match_patches(problem, mapped, *_FEATURE_WEIGHTS[-1], use_rarity=False)
            batch = initial_batch.concatenate(matches.normalize_weights(3))
        trainer.train_round(batch, 1e-2 * 0.8**index)
    return trainer.color_map


def _match_patches(
    problem: FitProblem, mapped: Tensor, color_weight: float, shape_weight: float, use_rarity: bool
) -> RegressionBatch:
    """The agent's colors for the pixels of matched patches.

    Matching in both directions keeps the map from turning everything into background, which matches perfectly in one.
    """
    expert, agent = problem.expert_patches, problem.agent_patches
    color_weight *= 2 / agent.typical_contrast
    expert_features = expert.compute_features(mapped, color_weight, shape_weight, use_rarity)
    agent_features = agent.compute_features(agent.colors, color_weight, shape_weight, use_rarity)
    count = expert_features.shape[1]
    identity = torch.arange(count).expand(len(expert_features), -1)
    expert_index = torch.cat([identity, find_nearest(agent_features[:, :count], expert_features)], 1)
    agent_index = torch.cat([find_nearest(expert_features, agent_features), identity], 1)
    difference = gather_per_row(expert_features, expert_index) - gather_per_row(agent_features, agent_index)
    distance = difference.square().sum(-1)
    weights = (distance + distance.quantile(0.85) + 1e-6) ** -2
    # Any pixel of a matched pair, so that both sides of a low-contrast edge get targets and it keeps its contrast.
    pixel = torch.randint(expert.colors.shape[2], expert_index.shape)
    inputs = gather_per_row(expert.inputs, expert_index, pixel)
    targets = gather_per_row(agent.colors, agent_index, pixel)
    # A moving part keeps its color in rows that the agent has never reached. Elsewhere the row's matches decide.
    unvisited = torch.nonzero(agent.is_rare[..., CENTER].float().mean(1) < 0.01).flatten()
    if len(unvisited):
        moved = gather_per_row(expert.is_rare, expert_index, pixel) & (torch.rand(expert_index.shape) < 0.5)
        row_inputs = expert.inputs[unvisited, 0, CENTER, 3]
        inputs[..., 3] = torch.where(moved, row_inputs[torch.randint(len(unvisited), moved.shape)], inputs[..., 3])
    return RegressionBatch(inputs.flatten(0, 1), targets.flatten(0, 1), weights.flatten())


def _sample_initial_pairs(problem: FitProblem, count: int) -> tuple[Tensor, Tensor]:
    """The same pixels of first frames and reset frames. They resolve what shape cannot, such as a checkerboard."""
    rng, resets, first_frames = problem.rng, problem.agent_frames.resets, problem.first_frames
    video, row, column = (rng.integers(side, size=count) for side in first_frames.shape[:3])
    colors = torch.from_numpy(first_frames[video, row, column]).float()
    targets = resets[rng.integers(len(resets), size=count), row, column]
    inputs = encode_pixels(colors, torch.from_numpy(row), torch.from_numpy(column), first_frames.shape[1:3])
    # The frames are not paired, so a rare color, such as a limb's, would get the background as its target.
    low, high = np.percentile(first_frames, [15, 85], axis=(0, 2))[:, row]
    common = torch.from_numpy(np.maximum(low - colors.numpy(), colors.numpy() - high).max(1) < 8)
    common &= torch.from_numpy(problem.mask[row, column])
    return inputs[common], torch.from_numpy(targets).float()[common]
