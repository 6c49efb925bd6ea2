"""The result of alignment: a stored map from expert frames to the agent's appearance."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from claifo_sb3.alignment.domains import find_domain_index
from claifo_sb3.alignment.exposure import correct_exposure
from claifo_sb3.alignment.geometry import compute_visible_mask, warp_frames
from claifo_sb3.alignment.patch_map import is_patch_map, load_frame_map
from claifo_sb3.videos.writing import encode_png

OK, CORRECTED, PROBLEM = "OK", "CORRECTED", "PROBLEM"


@dataclass
class Alignment:
    """A map from the videos' appearance to the agent's. Call it on uint8 ``(T, H, W, 3)`` expert frames.

    :param accepted: Whether the videos, after this map, look like the env. A rejected map changes nothing.
    :param reason: What was found, in a sentence.
    :param picture: Rows of expert, aligned expert and agent frames. It is empty in a saved model.
    :param residual: ``(3, 3)`` color covariance of the smooth differences that remain.
    :param signatures: One color signature for each group of videos with the same appearance.
    :param maps: For each signature, the weights of a color map or a patch map, or ``None`` for no change.
    :param unfit_looks: The indices of the signatures that no map fits. Training excludes their videos.
    :param exposures: For each signature, the reference that exposure is corrected to, or ``None``. May be empty.
    :param framing: The ``warp`` to the env's framing and the ``fill`` for what the videos do not show, or ``None``.
    :param checks: A status (``OK``, ``CORRECTED`` or ``PROBLEM``) and a message, for the framing and the exposure.
    """

    accepted: bool
    reason: str
    picture: np.ndarray = field(repr=False)
    residual: np.ndarray = field(repr=False)
    signatures: list[np.ndarray] = field(repr=False)
    maps: list[dict[str, np.ndarray] | None] = field(repr=False)
    unfit_looks: Sequence[int] = ()
    exposures: list[dict[str, np.ndarray] | None] = field(default_factory=list, repr=False)
    framing: dict[str, np.ndarray] | None = field(default=None, repr=False)
    checks: dict[str, list[str]] = field(default_factory=dict)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        frames = np.asarray(frames)
        if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3:
            raise ValueError(f"Alignment takes uint8 (T, H, W, 3) frames, not {frames.dtype} {frames.shape}.")
        if not self.accepted or not len(frames):
            return frames
        index = find_domain_index(frames, self.signatures)
        exposure, weights = self.exposures[index] if self.exposures else None, self.maps[index]
        if exposure:
            _require_shape(frames, tuple(exposure["frame_shape"].tolist()))
            frames = correct_exposure(frames, exposure)
        if self.framing:
            _require_shape(frames, self.framing["fill"].shape)
            frames = warp_frames(frames, self.framing["warp"])
        if weights:
            frame_map = load_frame_map(weights)
            _require_shape(frames, frame_map.frame_shape)
            frames = frame_map.recolor(frames)
        if self.framing:
            is_visible = compute_visible_mask(self.framing["warp"], frames.shape[1:3])
            frames = np.where(is_visible[..., None], frames, self.framing["fill"])
        return frames

    @property
    def has_patch_map(self) -> bool:
        """Whether any map was learned from renders of the env's scene."""
        return any(is_patch_map(weights) for weights in self.maps if weights)

    def get_problems(self) -> list[str]:
        """The messages of the checks that found a difference which this map does not correct."""
        return [message for status, message in self.checks.values() if status == PROBLEM]

    def is_excluded(self, frames: np.ndarray) -> bool:
        """Whether the video ``frames`` is in a domain that no map fits."""
        return bool(self.unfit_looks) and find_domain_index(frames, self.signatures) in self.unfit_looks

    def get_noise_covariance_root(self) -> np.ndarray:
        """A ``(3, 3)`` square root of :attr:`residual`."""
        variances, axes = np.linalg.eigh(self.residual)
        return axes * np.sqrt(variances.clip(min=0))

    def _repr_png_(self) -> bytes | None:
        return encode_png(self.picture) if self.picture.size else None


def _require_shape(frames: np.ndarray, shape: tuple[int, ...]) -> None:
    if frames.shape[1:] != shape:
        raise ValueError(
            f"This alignment is for frames of {shape}, not {frames.shape[1:]}. "
            "Resize them with ExpertVideos.load(frames, size=...)."
        )
