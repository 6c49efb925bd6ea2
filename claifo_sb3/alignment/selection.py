"""Selects one domain's color map among the strategies' candidates, and accepts or rejects the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from claifo_sb3.alignment.color_map import ColorMap
from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.domains import SAMPLE_FRAME_COUNT, select_evenly
from claifo_sb3.alignment.metrics import MapEvaluator, Quality
from claifo_sb3.alignment.patch_map import FrameMap
from claifo_sb3.alignment.strategies import FitProblem, fit_background, fit_by_matching, fit_gains, fit_illumination
from claifo_sb3.alignment.synthesis import fit_by_synthesis


@dataclass(frozen=True)
class Candidate:
    color_map: FrameMap
    quality: Quality
    #: Whether the strategy extrapolates to colors that the agent has not seen, where matching would replace them.
    preserves_unseen: bool
    #: The objective is divided by this when candidates are ranked.
    preference: float = 1.0
    #: Whether the map undoes a move of the camera. The errors, which hardly depend on position, understate that gain.
    moves_pixels: bool = False


@dataclass(frozen=True)
class Selection:
    """The outcome for one domain."""

    #: ``None`` leaves the colors unchanged.
    color_map: FrameMap | None
    before: Quality
    after: Quality
    residual: np.ndarray
    rejection_reason: str | None


def select_map(problem: FitProblem, matches_edges: Callable[[FrameMap], bool]) -> Selection:
    """The harmless map with the lowest objective, if it clearly improves on the unchanged videos.

    :param matches_edges: Whether the videos' edges match the env's after a map.
    """
    config, evaluator = problem.config, MapEvaluator(problem)
    identity = ColorMap.from_gains(problem.mask.shape, np.ones(3))
    unchanged = Candidate(identity, evaluator.evaluate_map(identity), preserves_unseen=True)
    before, candidates = unchanged.quality, _fit_candidates(problem, evaluator, unchanged)

    def is_useful(candidate: Candidate) -> bool:
        after, ratio = candidate.quality, config.min_error_ratio
        objective, objective_before = compute_objective(after, config), compute_objective(before, config)
        lowers_error = ratio * after.patch_error < before.patch_error and objective < objective_before
        return candidate.moves_pixels or lowers_error or ratio * objective < objective_before

    def compute_rank(candidate: Candidate) -> float:
        return compute_objective(candidate.quality, config) / candidate.preference

    useful = sorted(filter(is_useful, candidates), key=compute_rank)
    best = next((candidate for candidate in useful if not describe_harm(candidate, before, config)), unchanged)
    reason = _describe_mismatch(best.quality, problem, matches_edges(best.color_map))
    if useful and _is_much_better(useful[0].quality, best.quality, config):
        reason = f"The colors differ, and the best recoloring {describe_harm(useful[0], before, config)}."
    color_map = None if best is unchanged else best.color_map
    return Selection(color_map, before, best.quality, evaluator.compute_residual(best.color_map), reason)


def compute_objective(quality: Quality, config: AlignmentConfig) -> float:
    """The error by which candidates are compared, in levels."""
    foreground = config.foreground_weight * quality.foreground_error + config.motion_loss_weight * quality.motion_loss
    return quality.patch_error + foreground


def describe_harm(candidate: Candidate, before: Quality, config: AlignmentConfig) -> str | None:
    """What the map would destroy, as a predicate for "the recoloring", or ``None`` if it is harmless."""
    after = candidate.quality
    foreground_matches = before.foreground_error <= config.max_matching_foreground_error
    if after.motion_loss > (config.max_matching_motion_loss if foreground_matches else config.max_motion_loss):
        return f"would hide {after.motion_loss:.0%} of what moves in the videos"
    # A preserving map is not at fault for an object that the videos already lack, such as one blurred by compression.
    if after.object_loss > config.max_object_loss + candidate.preserves_unseen * before.object_loss:
        return (
            f"would lose {after.object_loss:.0%} of the env's moving and small objects. Parts that differ in the env "
            "probably share a color in the videos"
        )
    gain = before.precision_error + before.patch_error - after.precision_error - after.patch_error
    if after.coverage_error > before.coverage_error + config.coverage_tolerance + config.coverage_tradeoff * gain:
        return "would fade the colors of moving and small objects"
    return None


def _fit_candidates(problem: FitProblem, evaluator: MapEvaluator, unchanged: Candidate) -> list[Candidate]:
    """Run the strategies that may apply, from the cheapest."""
    config, candidates = problem.config, list[Candidate]()
    agent_frames = select_evenly(problem.agent_frames.moving, SAMPLE_FRAME_COUNT)

    def add_candidate(color_map: ColorMap | None, preserves_unseen: bool, preference: float) -> None:
        if color_map is not None:
            color_map.fit_background_offset(problem.expert_frames, agent_frames)
            candidates.append(Candidate(color_map, evaluator.evaluate_map(color_map), preserves_unseen, preference))

    add_candidate(fit_gains(problem), preserves_unseen=True, preference=config.preserving_preference)
    foreground_matches = unchanged.quality.foreground_error <= config.max_matching_foreground_error
    is_same_camera = problem.renders is None or not any(problem.renders.camera)
    if (
        is_same_camera
        and candidates[0].quality.foreground_error <= config.max_matching_foreground_error
        and (problem.initial_frames.compute_gain_residual() <= config.max_matching_background_error)
    ):
        return candidates
    synthesized = _fit_synthesized_candidate(problem, evaluator)
    if synthesized is not None:
        candidates.append(synthesized)
        if synthesized.moves_pixels:
            return candidates
    add_candidate(fit_by_matching(problem), preserves_unseen=False, preference=1)
    if synthesized is not None and not (
        describe_harm(synthesized, unchanged.quality, config) or _describe_mismatch(synthesized.quality, problem, True)
    ):
        return candidates
    matched = candidates[-1].quality
    loses_detail = matched.motion_loss > config.retry_motion_loss or matched.object_loss > config.retry_object_loss
    if loses_detail and not foreground_matches:
        add_candidate(
            fit_by_matching(problem, use_rarity=True), preserves_unseen=False, preference=config.rarity_preference
        )
    if foreground_matches or problem.initial_frames.differs_only_in_background(problem.expert_frames):
        add_candidate(fit_background(problem), preserves_unseen=True, preference=config.preserving_preference)
    add_candidate(fit_illumination(problem), preserves_unseen=True, preference=config.preserving_preference)
    return candidates


def _fit_synthesized_candidate(problem: FitProblem, evaluator: MapEvaluator) -> Candidate | None:
    if (renders := problem.renders) is None:
        return None
    moves_pixels = any(renders.camera)
    step_count = problem.config.patch_map_steps * (2 if moves_pixels else 1)  # it must also learn the parallax
    patch_map, removes_motion = fit_by_synthesis(
        renders, problem.expert, problem.agent_frames.resets, problem.mask, step_count
    )
    quality = evaluator.evaluate_map(patch_map)
    if moves_pixels or removes_motion:  # some of what changes in the videos is then meant to become background
        quality = replace(quality, motion_loss=0)
    return Candidate(patch_map, quality, preserves_unseen=True, moves_pixels=moves_pixels)


def _is_much_better(quality: Quality, other: Quality, config: AlignmentConfig) -> bool:
    ratio = config.min_harmful_error_ratio
    return quality.foreground_error < ratio * other.foreground_error and compute_objective(
        quality, config
    ) < ratio * compute_objective(other, config)


def _describe_mismatch(quality: Quality, problem: FitProblem, is_framed: bool) -> str | None:
    """Why videos of this quality do not match the env, or ``None`` if they do."""
    config, (median_error, tail_error) = problem.config, quality.background_errors
    initial_error = quality.initial_error / problem.agent_patches.typical_contrast
    if not is_framed and tail_error > config.max_background_error:
        return "The videos' background does not line up with the env's. The camera or the scene differs."
    if initial_error > config.max_initial_error:
        return (
            f"No recoloring fits: patches still differ from the env's by {initial_error:.1%} of its contrast "
            f"(the limit is {config.max_initial_error:.1%}). The scene, camera or textures differ, not just the colors."
        )
    if quality.object_loss > config.max_object_loss and quality.precision_error > config.max_precision_error:
        return (
            "The moving parts have other colors than the env's, and no recoloring restores them all. Parts that differ "
            "in the env probably share a color in the videos."
        )
    if median_error > config.max_background_error:
        return (
            f"Parts of the videos differ from the env's static background by {median_error:.0f} levels (the limit is "
            f"{config.max_background_error:.0f}). The light, the background or the camera changes during the videos."
        )
    return None
