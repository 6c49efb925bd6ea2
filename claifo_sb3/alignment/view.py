"""How the videos' view differs from the env's: by a warp of the frame, or by a move of the camera."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from claifo_sb3.alignment.camera import describe_edges, fit_camera
from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.domains import select_evenly
from claifo_sb3.alignment.exposure import correct_exposure
from claifo_sb3.alignment.geometry import EpisodeStarts, Framing, fit_framing, measure_edge_correlation
from claifo_sb3.alignment.patch_map import FrameMap, PatchMap
from claifo_sb3.alignment.probe import PROBE_STEPS, AgentFrames, AgentScene
from claifo_sb3.alignment.scene_renders import CameraMove
from claifo_sb3.alignment.transform import CORRECTED, OK, PROBLEM, Alignment
from claifo_sb3.wrappers.images import resize_frame

_WORKING_SIDE = 48  # larger frames are fitted at about this size
_EPISODE_COUNT, _ALIGNED_EPISODE_COUNT, _CAMERA_FRAME_COUNT = 32, 8, 64


class View(NamedTuple):
    """At most one of the two differs from the identity."""

    framing: Framing
    camera: CameraMove = CameraMove()


def get_stride(frames: np.ndarray) -> int:
    """The factor by which ``frames`` exceed the size at which alignment is fitted."""
    return max(min(frames.shape[1:3]) // _WORKING_SIDE, 1)


def _stack_resized(frames: Iterable[np.ndarray]) -> np.ndarray:
    def shrink_frame(frame: np.ndarray) -> np.ndarray:
        stride = get_stride(frame[None])
        return resize_frame(frame, (frame.shape[0] // stride, frame.shape[1] // stride))

    return np.stack([shrink_frame(frame) for frame in frames])


def _get_starts(episodes: list[np.ndarray], agent: AgentFrames) -> tuple[EpisodeStarts, EpisodeStarts]:
    first = _stack_resized(episode[0] for episode in episodes)
    early = np.concatenate([_stack_resized(episode[:PROBE_STEPS]) for episode in episodes])
    moving = agent.moving[: 2 * _EPISODE_COUNT * PROBE_STEPS]
    return EpisodeStarts(first, early), EpisodeStarts(_stack_resized(agent.resets), _stack_resized(moving))


def fit_views(
    episodes: list[np.ndarray], agent: AgentFrames, scene: AgentScene | None, config: AlignmentConfig
) -> list[View]:
    """The views to try in order: a move of the camera, if one explains the edges better, and then the best warp."""
    episodes = episodes[:_EPISODE_COUNT]
    starts = _get_starts(episodes, agent)
    frames = np.concatenate([_stack_resized(select_evenly(episode, PROBE_STEPS)) for episode in episodes])
    view = View(fit_framing(*starts, frames, config))
    if view.framing.warp is None and _is_mirrored(starts[0].first, starts[1].first, config):
        mirrored = EpisodeStarts(*(each[:, :, ::-1] for each in starts[0]))
        return [
            View(
                Framing(np.float32([[-1, 0, 0], [0, 1, 0]]), "mirrored", measure_edge_correlation(mirrored, starts[1]))
            )
        ]
    if scene is None:
        return [view]
    camera = fit_camera(select_evenly(frames, _CAMERA_FRAME_COUNT), starts[0].first, scene, view.framing.warp, config)
    return [View(Framing(None, "", 1.0), camera), view] if any(camera) else [view]


def measure_aligned_view(episodes: list[np.ndarray], alignment: Alignment, agent: AgentFrames, view: View) -> View:
    """``view`` with the edge correlation after ``alignment``. A patch map removes edges, and may move them."""
    # The later frames give each clip its video's color signature.
    clips = [
        np.concatenate([each[:PROBE_STEPS], select_evenly(each, 16)]) for each in episodes[:_ALIGNED_EPISODE_COUNT]
    ]
    correlation = measure_edge_correlation(*_get_starts([alignment(clip) for clip in clips], agent))
    return view._replace(framing=view.framing._replace(edge_correlation=correlation))


def has_matching_edges(
    episodes: list[np.ndarray],
    exposure: dict[str, np.ndarray] | None,
    agent: AgentFrames,
    framing: Framing,
    config: AlignmentConfig,
    frame_map: FrameMap,
) -> bool:
    """Whether the videos are framed like the env. A replaced background hides that until a patch map removes it."""
    if framing.edge_correlation >= config.min_edge_correlation:
        return True
    if not isinstance(frame_map, PatchMap) or framing.warp is not None:
        return False
    clips = [each[:PROBE_STEPS] for each in episodes[:_ALIGNED_EPISODE_COUNT]]
    clips = [frame_map.recolor(clip if exposure is None else correct_exposure(clip, exposure)) for clip in clips]
    return measure_edge_correlation(*_get_starts(clips, agent)) >= config.min_redrawn_correlation


def _is_mirrored(first_frames: np.ndarray, resets: np.ndarray, config: AlignmentConfig) -> bool:
    """Whether a mirror brings each first frame much closer to a reset. Mean edges miss a small asymmetry."""
    candidates = describe_edges(resets)
    error, mirrored_error = (
        1.001 - (describe_edges(frames) @ candidates.T).max(1) for frames in (first_frames, first_frames[:, :, ::-1])
    )
    ratios = mirrored_error / error
    return bool(ratios.max() < config.max_mirrored_error_ratio and ratios.prod() < config.max_mirrored_error_product)


def check_view(view: View, alignment: Alignment, config: AlignmentConfig) -> list[str]:
    """The status and the message of the check that ``claifo inspect`` calls Framing."""
    (framing, camera), is_accepted = view, alignment.accepted
    match = f"edges match the env's by {np.clip(framing.edge_correlation, 0, 1):.0%}"
    loses_edges = alignment.has_patch_map and framing.edge_correlation < config.min_redrawn_correlation
    if any(camera):
        move = f"The videos' camera is turned by {camera.turn:.0f}° and tilted by {camera.tilt:.0f}°."
        is_corrected = alignment.has_patch_map and not loses_edges
        return [CORRECTED if is_corrected else PROBLEM, f"{move} Redrawn from the env's, their {match}."]
    if loses_edges:
        causes = "Parts may be lost, the scene may differ, or the videos may start in mid-episode."
        return [PROBLEM, f"After alignment, the videos' {match}. {causes}"]
    if framing.warp is not None:
        outcome = "That is undone, and their" if is_accepted else "If that were undone, their"
        return [CORRECTED if is_accepted else PROBLEM, f"The videos are {framing.description}. {outcome} {match}."]
    if framing.edge_correlation < config.min_edge_correlation:
        causes = "The camera, the scene or the background differs, or the videos start in mid-episode."
        return [PROBLEM, f"The videos' {match}. {causes}"]
    return [OK, f"The videos' {match}."]
