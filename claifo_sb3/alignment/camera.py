"""Finds how far the videos' camera is turned or tilted, by rendering the env's scene from other cameras.

The search renders only the scene's background, because its edges do not depend on what the expert does.
"""

import functools

import numpy as np
from scipy import ndimage

from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.geometry import compute_edge_energies, warp_frames
from claifo_sb3.alignment.probe import AgentScene
from claifo_sb3.alignment.scene_renders import CameraMove

_MOVING_POSE_COUNT, _FIXED_POSE_COUNT = 20, 4
_COARSE_ANGLES, _REFINING_STEPS = range(-16, 17, 4), (4, 2, 1)  # degrees


def describe_edges(frames: np.ndarray) -> np.ndarray:
    """For each frame, a unit vector of its edges' directions, in which their contrast hardly counts."""
    xx, yy, xy = compute_edge_energies(frames)
    directions = np.stack([xx - yy, 2 * xy]) / (xx + yy + max(0.02 * float(np.quantile(xx + yy, 0.95)), 12))
    vectors = ndimage.gaussian_filter(directions, (0, 0, 0.7, 0.7)).swapaxes(0, 1).reshape(len(frames), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _compute_similarity(edges: np.ndarray, candidates: np.ndarray) -> float:
    """The mean cosine of each row of ``edges`` with its closest candidate."""
    return float((edges @ candidates.T).max(1).mean())


def fit_camera(
    frames: np.ndarray, first_frames: np.ndarray, scene: AgentScene, warp: np.ndarray | None, config: AlignmentConfig
) -> CameraMove:
    """The move whose renders best match the edges of the videos' ``frames``, if it clearly beats none and ``warp``."""
    renderer, episodes, size = scene.renderer, scene.episodes[:_MOVING_POSE_COUNT], frames.shape[1:3]
    rng, edges, no_move = np.random.default_rng(0), describe_edges(frames), CameraMove()
    poses = [renderer.perturb_pose(episode[rng.integers(len(episode))], rng) for episode in episodes]
    poses = poses if renderer.has_moving_camera(poses[:_FIXED_POSE_COUNT]) else poses[:_FIXED_POSE_COUNT]

    @functools.cache
    def render_edges(move: CameraMove) -> np.ndarray:
        return describe_edges(np.stack([renderer.render_background(pose, size, *move) for pose in poses]))

    def score_move(move: CameraMove) -> float:
        return _compute_similarity(edges, render_edges(move))

    def score_starts(starts: np.ndarray, move: CameraMove) -> float:
        renders = np.stack([renderer.render(episode[0], size, *move) for episode in episodes])
        return _compute_similarity(describe_edges(starts), describe_edges(renders))

    best = max((CameraMove(*pair) for angle in _COARSE_ANGLES for pair in ((angle, 0), (0, angle))), key=score_move)
    for step in _REFINING_STEPS:
        for turn, tilt in ((step, 0), (0, step)):
            neighbors = (CameraMove(best.turn + sign * turn, best.tilt + sign * tilt) for sign in (0, 1, -1))
            best = max(neighbors, key=score_move)
    min_score = max(config.min_camera_gain * score_move(no_move), config.min_camera_similarity)
    if score_move(best) < min_score or np.hypot(*best) < config.min_camera_degrees:
        return no_move
    if warp is None:
        return best
    # A zoom and a tilt can change a floor alike, so the robot is compared too.
    warp_score = _compute_similarity(describe_edges(warp_frames(frames, warp)), render_edges(no_move))
    warp_score += score_starts(warp_frames(first_frames, warp), no_move)
    return best if score_move(best) + score_starts(first_frames, best) > warp_score else no_move
