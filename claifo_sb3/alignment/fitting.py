"""Fits an :class:`Alignment` to a set of videos, in three stages: view, exposure and appearance."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from claifo_sb3.alignment.color_map import ColorMap
from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.domains import (
    Domain,
    VideoSample,
    group_by_domain,
    sample_videos,
    select_evenly,
    select_typical_appearance,
)
from claifo_sb3.alignment.exposure import correct_exposure, fit_exposure_reference
from claifo_sb3.alignment.geometry import Framing, compute_visible_mask, warp_frames
from claifo_sb3.alignment.patches import AGENT_PATCHES_PER_ROW, Patches
from claifo_sb3.alignment.preview import render_preview
from claifo_sb3.alignment.probe import AgentFrames, AgentScene, collect_agent_frames
from claifo_sb3.alignment.scene_renders import SceneRenders, find_scene
from claifo_sb3.alignment.selection import Selection, select_map
from claifo_sb3.alignment.strategies import FitProblem
from claifo_sb3.alignment.transform import CORRECTED, Alignment
from claifo_sb3.alignment.view import View, check_view, fit_views, get_stride, has_matching_edges, measure_aligned_view
from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.common.threads import use_one_thread
from claifo_sb3.common.vec_env import as_vec_env
from claifo_sb3.videos import ExpertVideos
from claifo_sb3.videos.env_loading import load_videos_for_env
from claifo_sb3.wrappers.images import convert_to_gray_rgb

DEFAULT_CONFIG = AlignmentConfig()
_FULL_SIZE_FRAME_COUNT = 32


@dataclass(frozen=True)
class _DomainFit:
    exposure: dict[str, np.ndarray] | None
    selection: Selection


def fit_alignment(
    episodes: list[np.ndarray], agent_frames: AgentFrames, seed: int = 0, config: AlignmentConfig | None = None
) -> Alignment:
    """Fit a map from ``episodes`` to the agent's appearance, and accept or reject it.

    :param episodes: uint8 ``(T, H, W, 3)`` videos, at the size of ``agent_frames``.
    :param agent_frames: The result of :func:`~claifo_sb3.alignment.probe.collect_agent_frames`.
    :param seed: Seeds the fit. Global random generators are left unchanged.
    :param config: Iteration counts and thresholds.
    """
    config = config or DEFAULT_CONFIG
    renderer = contextlib.closing(agent_frames.scene.renderer) if agent_frames.scene else contextlib.nullcontext()
    # One thread, as within `learn`, so that `inspect` rounds in the same way.
    with torch.random.fork_rng([]), torch.enable_grad(), use_one_thread(), renderer:
        torch.default_generator.manual_seed(seed)
        scene = find_scene(agent_frames)
        views, domains = fit_views(episodes, agent_frames, scene, config), group_by_domain(episodes, config)
        agent_frames = select_typical_appearance(agent_frames, config)
        for view in views:
            alignment = _fit_appearance(episodes, domains, agent_frames, scene, view, config, seed)
            if not alignment.get_problems():
                break
    alignment.picture = render_preview(episodes, alignment, agent_frames)
    return alignment


def _fit_appearance(
    episodes: list[np.ndarray],
    domains: list[Domain],
    agent: AgentFrames,
    scene: AgentScene | None,
    view: View,
    config: AlignmentConfig,
    seed: int,
) -> Alignment:
    """The alignment for one hypothesis of the videos' view."""
    rng = np.random.default_rng(seed)
    if len(domains) > config.max_domain_count:
        alignment = _create_rejection(f"The videos show more than {config.max_domain_count} appearances.")
    else:
        size = agent.resets.shape[1:3]
        renders = None if scene is None else SceneRenders(scene, size, view.camera, np.random.default_rng(seed))
        alignment = _combine_fits(domains, _fit_domains(domains, agent, view.framing, renders, config, rng))
    if alignment.accepted and view.framing.warp is not None:
        background = np.median(select_evenly(agent.moving, _FULL_SIZE_FRAME_COUNT), 0).astype(np.uint8)
        alignment.framing = {"warp": view.framing.warp, "fill": background}
    if alignment.has_patch_map:
        view = measure_aligned_view(episodes, alignment, agent, view)
    alignment.checks["Framing"] = check_view(view, alignment, config)
    return alignment


def align_appearance(
    videos: Any, env: gym.Env | VecEnv, seed: int = 0, config: AlignmentConfig | None = None
) -> Alignment:
    """Fit a map from the videos' appearance to the env's. The env is reset and stepped at random, about 1,200 times.

    :param videos: Anything that :meth:`ExpertVideos.load` takes.
    :param env: An env that observes stacked frames.
    :param seed: Seeds the env and the fit.
    :param config: Iteration counts and thresholds.
    """
    env = as_vec_env(env)
    return fit_alignment(*collect_inputs(load_videos_for_env(videos, env), env, seed), seed, config)


def collect_inputs(videos: ExpertVideos, env: VecEnv, seed: int) -> tuple[list[np.ndarray], AgentFrames]:
    """The arguments of :func:`fit_alignment`, as training passes them. ``env`` is seeded and stepped."""
    env.seed(seed)
    episodes = videos.episodes
    if ObservationSpec.from_env(env).is_grayscale:
        episodes = [convert_to_gray_rgb(episode) for episode in episodes]
    return episodes, collect_agent_frames(env, seed)


def _fit_domains(
    domains: list[Domain],
    agent: AgentFrames,
    framing: Framing,
    renders: SceneRenders | None,
    config: AlignmentConfig,
    rng: np.random.Generator,
) -> list[_DomainFit]:
    stride = get_stride(agent.resets)
    small = np.s_[:, ::stride, ::stride]  # subsampling, unlike averaging, keeps the colors that the map will see
    mask = compute_visible_mask(framing.warp, agent.resets.shape[1:3])[small[1:]]
    small_agent = AgentFrames(agent.resets[small], agent.moving[small])
    patches = Patches(np.concatenate([small_agent.resets, small_agent.moving]), AGENT_PATCHES_PER_ROW, rng, mask)
    fits = []
    for domain in domains:
        sample = sample_videos(domain.episodes, rng)
        if (exposure := fit_exposure_reference(sample.frames, config)) is not None:
            sample = VideoSample(*(correct_exposure(frames, exposure) for frames in sample))
        if framing.warp is not None:
            sample = VideoSample(*(warp_frames(frames, framing.warp) for frames in sample))
        small_sample = VideoSample(*(np.ascontiguousarray(frames[small]) for frames in sample))
        problem = FitProblem(small_sample, small_agent, patches, mask, config, rng, renders)
        selection = select_map(
            problem, functools.partial(has_matching_edges, domain.episodes, exposure, agent, framing, config)
        )
        if isinstance(selection.color_map, ColorMap) and stride > 1:
            selection.color_map.fit_background_offset(
                sample.frames[:_FULL_SIZE_FRAME_COUNT], select_evenly(agent.moving, _FULL_SIZE_FRAME_COUNT)
            )
        fits.append(_DomainFit(exposure, selection))
    return fits


def _combine_fits(domains: list[Domain], fits: list[_DomainFit]) -> Alignment:
    """Accept if most of the videos fit. The others are excluded."""
    pairs = list(zip(domains, fits, strict=True))
    rejected = [(domain, reason) for domain, fit in pairs if (reason := fit.selection.rejection_reason)]
    excluded_count = sum(len(domain.episodes) for domain, _ in rejected)
    video_count = sum(len(domain.episodes) for domain in domains)
    if 2 * excluded_count >= video_count:
        return _create_rejection(rejected[0][1])
    accepted = [fit for fit in fits if not fit.selection.rejection_reason]
    reason = _describe_selections([fit.selection for fit in accepted])
    if rejected:
        reason += f" {excluded_count} of {video_count} videos are left out. {rejected[0][1]}"
    alignment = Alignment(True, reason, np.empty(0), np.mean([fit.selection.residual for fit in accepted], 0), [], [])
    unfit_looks = alignment.unfit_looks = []
    for domain, fit in pairs:
        color_map, is_rejected = fit.selection.color_map, bool(fit.selection.rejection_reason)
        for signature in domain.signatures:
            if is_rejected:
                unfit_looks.append(len(alignment.signatures))
            alignment.signatures.append(signature)
            alignment.maps.append(None if is_rejected or color_map is None else color_map.to_arrays())
            alignment.exposures.append(None if is_rejected else fit.exposure)
    if any(alignment.exposures):
        message = "Exposure or white balance varies between frames. Each frame is scaled to the same."
        alignment.checks["Exposure"] = [CORRECTED, message]
    return alignment


def _create_rejection(reason: str) -> Alignment:
    return Alignment(False, reason, np.empty(0), np.zeros((3, 3)), [], [])


def _describe_selections(selections: list[Selection]) -> str:
    applied = [selection for selection in selections if selection.color_map is not None]
    if not applied:
        return "The videos' colors are close to the env's, and no harmless map improves them, so they are left alone."
    before, after = (
        np.max([(quality.patch_error, quality.foreground_error) for quality in side], 0)
        for side in zip(*((each.before, each.after) for each in applied), strict=True)
    )
    return (
        f"Recolored {len(applied)} appearance(s). In levels of 255, the error of patches went from {before[0]:.1f} to "
        f"{after[0]:.1f}, and that of moving and small objects from {before[1]:.1f} to {after[1]:.1f}."
    )
