"""Alignment's iteration counts and decision thresholds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AlignmentConfig:
    """Iteration counts and decision thresholds. A *level* is one of a channel's 256 values.

    :class:`~claifo_sb3.alignment.metrics.Quality` defines the errors.
    """

    #: Optimizer steps in each round of regression.
    steps_per_round: int = 150
    #: Optimizer steps of a patch map, which are doubled for a moved camera.
    patch_map_steps: int = 600
    #: Rounds of patch matching and regression.
    matching_rounds: int = 16
    #: Leading rounds that also regress the videos' initial frames on the env's reset frames.
    initial_frame_rounds: int = 3
    #: Leading rounds without the column input. Poor early matches would otherwise produce static shading.
    rounds_without_columns: int = 8
    #: Rounds of regression for the illumination strategy.
    illumination_rounds: int = 8
    #: Rounds of regression for the background strategy.
    background_rounds: int = 12

    #: Levels between the color signatures of two videos in one domain.
    max_domain_distance: float = 10.0
    #: The same as a ratio to the distance between the halves of a typical video, if that is more.
    domain_drift_ratio: float = 3.0
    #: Levels between two signatures after normalizing each frame's exposure. Such videos share a color map.
    max_normalized_domain_distance: float = 3.0
    #: Number of domains.
    max_domain_count: int = 64
    #: Median distance in levels between the mean colors of the env's reset frames. Above it, the appearance varies.
    max_env_appearance_spread: float = 8.0
    #: Fraction of such an env's frames that the videos are mapped to.
    typical_appearance_fraction: float = 0.2

    #: Correlation of the videos' edges with the env's, as a fraction of that of matching videos. Below it, the camera
    #: or the scene differs, or the videos start in mid-episode.
    min_edge_correlation: float = 0.6
    #: The same fraction, which a warp must reach to be applied.
    min_warp_correlation: float = 0.75
    #: Fraction of the gap to a correlation of 1 that a flip must close, beyond the best warp without it.
    min_flip_gain: float = 0.2
    #: The same for a zoom, roll and shift, beyond none.
    min_warp_gain: float = 0.4
    #: Their gain in correlation, as a ratio to what matching videos lose through sampling noise.
    min_warp_gain_over_noise: float = 0.8
    #: The largest zoom, in or out, as a ratio.
    max_zoom: float = 1.7

    #: Ratio of errors in edges, mirrored to unmirrored, below which every first frame must be to add a mirror.
    max_mirrored_error_ratio: float = 0.7
    #: The product of those ratios. With random starts, one or two may be low by chance.
    max_mirrored_error_product: float = 0.1
    #: Cosine similarity between the videos' edges and the background's, which a turned or tilted camera must reach.
    min_camera_similarity: float = 0.35
    #: Ratio by which it must raise that similarity over the unmoved camera's.
    min_camera_gain: float = 1.06
    #: Correlation of edges, as for ``min_edge_correlation``, that the videos must reach after a patch map.
    min_redrawn_correlation: float = 0.8
    #: Degrees that the camera must move. A smaller one may only fit the randomness of the scene's objects.
    min_camera_degrees: float = 3.0

    #: Levels by which the static pixels must vary between frames for exposure to be corrected.
    min_exposure_drift: float = 2.5
    #: Fraction of that variation that may remain after the correction.
    max_exposure_residual: float = 0.4

    #: Levels by which a pixel must change to count as moving.
    min_motion_level: int = 24
    #: Levels between two colors that count as equal.
    max_same_color_level: int = 10
    #: Fraction of the static pixels' deviation, and of their difference, that the illumination model must explain.
    min_illumination_explained: float = 0.75
    #: Fraction of foreground pixels that keep their color if only the background differs. Edges blend with it.
    min_foreground_unchanged: float = 0.2
    #: Foreground pixels needed to measure that fraction.
    min_foreground_pixel_count: int = 16
    #: Fraction of all pixels that must differ for the background strategy to be tried.
    min_background_changed: float = 0.05
    #: Levels of foreground error up to which the foreground counts as matching.
    max_matching_foreground_error: float = 20.0
    #: Levels of background error up to which the background counts as matching.
    max_matching_background_error: float = 1.5
    #: Fraction of motion that patch matching may flatten before it is repeated with the rarity of colors.
    retry_motion_loss: float = 0.1
    #: The same for the fraction of the env's foreground that it loses.
    retry_object_loss: float = 0.015

    #: Weight of the foreground error in the objective, against the patch error.
    foreground_weight: float = 0.3
    #: Levels that the objective adds for flattening all motion.
    motion_loss_weight: float = 5.0
    #: Ratio by which the objective favors strategies that preserve colors which the agent has not seen.
    preserving_preference: float = 1.15
    #: The same for matching by rarity, which fits a floor less well and so must clearly win.
    rarity_preference: float = 0.9
    #: Ratio by which a map must lower the objective or the patch error to be applied.
    min_error_ratio: float = 1.15
    #: Fraction of the videos' motion that a map may flatten. Shadows and compression noise are rightly flattened.
    max_motion_loss: float = 0.2
    #: The same, if the foreground matches without a map.
    max_matching_motion_loss: float = 0.12
    #: Fraction of the env's foreground whose colors the mapped videos may lack.
    max_object_loss: float = 0.04
    #: Levels by which a map may raise the coverage error: a constant, and a fraction of what other errors fall by.
    coverage_tolerance: float = 1.0
    #: That fraction.
    coverage_tradeoff: float = 0.2
    #: Ratio of a harmful map's errors to the best harmless one's, below which the colors differ and no map fits.
    min_harmful_error_ratio: float = 0.75
    #: Patch error of an accepted result on the videos' first frames, as a fraction of the env's contrast.
    max_initial_error: float = 0.065
    #: Levels of precision error of an accepted result that lacks more than ``max_object_loss`` of the foreground.
    max_precision_error: float = 15.0
    #: Levels of background error of an accepted result.
    max_background_error: float = 12.0
