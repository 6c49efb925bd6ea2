"""Detecting episode boundaries (env resets) from the change between consecutive frames."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.fft import dct

_THUMBNAIL_SIDE = 16
#: A transition in which no thumbnail pixel changes by more levels than this is a repeated frame.
_MAX_REPEAT_LEVELS = 1.5
#: Under lossy compression, so are up to this many whose change is a small fraction of the changes around them.
_MAX_REPEAT_COUNT, _MAX_NOISE_FRACTION, _MIN_UPDATE_FRACTION = 12, 0.15, 0.6
#: A reset changes some thumbnail pixel by at least this many levels...
_MIN_RESET_LEVELS = 4.0
#: ...and the whole thumbnail by at least this fraction of the video's standard deviation over time.
_MIN_RESET_MAGNITUDE = 0.3
#: A transition's score is its change relative to the largest of this many transitions on each side.
_NEIGHBOR_COUNT = 2
_MIN_ISOLATED_SCORE = 2.5
#: The change over two steps relative to that over one. It is below 2, because the measures saturate.
_DOUBLE_STEP_RATIO = 1.4
#: Lower scores suffice for resets at every multiple of a fixed episode length.
_MIN_PERIODIC_MEDIAN_SCORE, _MIN_PERIODIC_SCORE, _MIN_PERIOD = 1.6, 1.15, 10
#: The score that suffices once several isolated resets have confirmed that length.
_MIN_CONFIRMED_SCORE = 0.7
# Without their overloads, which take mypy minutes to resolve for sliced arguments.
_maximum: Callable[..., np.ndarray] = np.maximum
_minimum: Callable[..., np.ndarray] = np.minimum


@functools.lru_cache(64)
def get_averaging_matrix(input_length: int, output_length: int) -> np.ndarray:
    """The ``(output_length, input_length)`` matrix that resizes an axis by area averaging."""
    edges = np.linspace(0, input_length, output_length + 1)[:, None]
    pixels = np.arange(input_length)
    overlap = _minimum(edges[1:], pixels + 1) - _maximum(edges[:-1], pixels)
    return (overlap.clip(0) * output_length / input_length).astype(np.float32)


@functools.lru_cache(64)
def _get_column_matrix(width: int) -> np.ndarray:
    return np.kron(get_averaging_matrix(width, _THUMBNAIL_SIDE).T, np.eye(3, dtype=np.float32))


@functools.cache
def _get_spectral_basis() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """DCT matrices for a thumbnail's rows and interleaved columns, and each coefficient's inverse frequency."""
    basis = dct(np.eye(_THUMBNAIL_SIDE, dtype=np.float32), norm="ortho", axis=0)
    frequency = np.hypot(*np.indices(basis.shape, np.float32)).clip(1).repeat(3, 1)
    return basis, np.kron(basis.T, np.eye(3, dtype=np.float32)), 1 / frequency


def _multiply_rows(images: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``images @ matrix`` as one matrix product, which is faster than one for each image."""
    return (images.reshape(-1, len(matrix)) @ matrix).reshape(*images.shape[:2], matrix.shape[1])


def _compute_norms(images: np.ndarray) -> np.ndarray:
    vectors = images.reshape(len(images), 3 * _THUMBNAIL_SIDE**2)
    return np.sqrt(np.vecdot(vectors, vectors))


def _dilate(thumbnails: np.ndarray) -> np.ndarray:
    """The maximum over each pixel's 3x3 neighborhood, for ``(T, side, 3 * side)`` interleaved RGB thumbnails."""
    rows = thumbnails.copy()
    _maximum(rows[:, 1:], thumbnails[:, :-1], out=rows[:, 1:])
    _maximum(rows[:, :-1], thumbnails[:, 1:], out=rows[:, :-1])
    result = rows.copy()
    _maximum(result[..., 3:], rows[..., :-3], out=result[..., 3:])
    _maximum(result[..., :-3], rows[..., 3:], out=result[..., :-3])
    return result


def _is_frame_update(magnitudes: np.ndarray) -> bool:
    """Whether a similar change soon follows the first with only codec noise in between, as when frames repeat."""
    fractions = magnitudes[1 : _MAX_REPEAT_COUNT + 1] / magnitudes[0]
    changes = np.flatnonzero(fractions > _MAX_NOISE_FRACTION)
    return bool(len(changes) and changes[0] >= _NEIGHBOR_COUNT and fractions[changes[0]] >= _MIN_UPDATE_FRACTION)


class BoundaryDetector:
    """Finds the transitions that change a video much more than the transitions around them.

    Fast motion changes every frame by a similar amount, so it does not count. The pixel difference saturates once
    an object has moved by its own width. It is therefore combined with two measures that keep growing with
    distance: the difference weighted by inverse spatial frequency, and the part that no one-pixel shift explains.
    """

    def __init__(self) -> None:
        self._measures: list[np.ndarray] = []
        self._previous = np.empty((0, _THUMBNAIL_SIDE, 3 * _THUMBNAIL_SIDE), np.float32)
        self._moments = np.zeros((2, *self._previous.shape[1:]))
        self._frame_count = 0

    def add_frames(self, frames: np.ndarray) -> None:
        """Measure the next uint8 ``(T, H, W, 3)`` frames. Only four numbers for each are kept."""
        count, height, width = frames.shape[:3]
        rows = get_averaging_matrix(height, _THUMBNAIL_SIDE) @ frames.reshape(count, height, -1).astype(np.float32)
        thumbnails = _multiply_rows(rows, _get_column_matrix(width))
        self._moments += thumbnails.sum(0, np.float64), np.square(thumbnails).sum(0, np.float64)
        self._frame_count += count
        thumbnails, self._previous = np.concatenate([self._previous, thumbnails]), thumbnails[-1:]

        difference = thumbnails[1:] - thumbnails[:-1]
        row_basis, column_basis, inverse_frequency = _get_spectral_basis()
        spectrum = _multiply_rows(row_basis @ difference, column_basis) * inverse_frequency
        upper, lower = _dilate(thumbnails), -_dilate(-thumbnails)
        forward = _maximum(thumbnails[1:] - upper[:-1], lower[:-1] - thumbnails[1:])
        backward = _maximum(thumbnails[:-1] - upper[1:], lower[1:] - thumbnails[:-1])
        unexplained = _maximum(_maximum(forward, backward), 0)
        magnitude = _compute_norms(difference)
        peak = np.abs(difference).max((1, 2))
        measures = peak, magnitude, _compute_norms(spectrum), _compute_norms(unexplained) + 0.1 * magnitude
        self._measures.append(np.array(measures))

    def get_magnitudes(self) -> np.ndarray:
        """The norm of each transition's pixel difference, or 0 for a repeated frame."""
        peak, magnitude = np.concatenate(self._measures, 1)[:2]
        return magnitude * (peak > _MAX_REPEAT_LEVELS)

    def compute_scores(self, is_late: np.ndarray | None = None) -> np.ndarray:
        """For each transition, the geometric mean of the three measures relative to those of its neighbors.

        :param is_late: For each frame, whether it holds the previous image. The transition that catches up spans two
            steps, and would hide a reset next to it.
        """
        all_measures = np.concatenate(self._measures, 1)
        peak, magnitude = all_measures[:2]
        is_change = peak > _MAX_REPEAT_LEVELS
        measures, scores = all_measures[1:, is_change], np.zeros(len(peak))
        neighbors, step_measures = np.zeros_like(measures), measures.copy()
        if is_late is not None:
            catches_up: np.ndarray = is_late[:-1] & ~is_late[1:]
            step_measures[:, catches_up[is_change]] /= _DOUBLE_STEP_RATIO
        for offset in range(1, _NEIGHBOR_COUNT + 1):
            _maximum(neighbors[:, offset:], step_measures[:, :-offset], out=neighbors[:, offset:])
            _maximum(neighbors[:, :-offset], step_measures[:, offset:], out=neighbors[:, :-offset])
        if measures.shape[1] > _NEIGHBOR_COUNT:
            scores[is_change] = np.cbrt((measures / neighbors).prod(0))
        for index in np.flatnonzero(scores >= _MIN_PERIODIC_MEDIAN_SCORE):
            if _is_frame_update(magnitude[index:]) or _is_frame_update(magnitude[index::-1]):
                scores[index] = 0
        mean, mean_square = self._moments / self._frame_count
        deviation = np.sqrt(max((mean_square - mean**2).sum(), 0))
        return scores * ((peak >= _MIN_RESET_LEVELS) & (magnitude >= _MIN_RESET_MAGNITUDE * deviation))


def select_boundaries(scores: np.ndarray, positions: np.ndarray) -> list[int]:
    """The index of the first frame of each episode after the first.

    :param scores: The score of the transition into each frame after the first.
    :param positions: The time of each frame after the first, in frame intervals since the first.
    """
    is_boundary = scores >= _MIN_ISOLATED_SCORE
    resets = positions[is_boundary]
    if len(resets) > 1 and (period := np.diff(resets, prepend=0).min()) >= _MIN_PERIOD:
        indices = _find_multiples(scores, positions, period)
        if is_boundary[indices].sum() == len(resets) and scores[indices].min() >= _MIN_CONFIRMED_SCORE:
            is_boundary[indices] = True
    is_candidate = (scores >= _MIN_PERIODIC_SCORE) & (positions >= _MIN_PERIOD) & (positions <= positions[-1] // 2)
    for period in positions[is_candidate]:
        indices = _find_multiples(scores, positions, period)
        sorted_scores = np.sort(scores[indices])
        lower_median = sorted_scores[(len(indices) - 1) // 2]
        if sorted_scores[0] >= _MIN_PERIODIC_SCORE and lower_median >= _MIN_PERIODIC_MEDIAN_SCORE:
            is_boundary[indices] = True
            break
    return (np.flatnonzero(is_boundary) + 1).tolist()


def _find_multiples(scores: np.ndarray, positions: np.ndarray, period: int) -> np.ndarray:
    """The index of the transition at each multiple of ``period``, or of the next if that has a higher score.

    MoviePy's rounding of timestamps shows some frames one interval late.
    """
    multiples = np.arange(period, positions[-1] + 1, period)
    indices = np.searchsorted(positions, multiples)
    late_indices = _minimum(np.searchsorted(positions, multiples + 1), len(scores) - 1)
    return np.where(scores[late_indices] > scores[indices], late_indices, indices)
