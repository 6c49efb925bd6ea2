"""Appearance alignment: maps expert videos to the agent's appearance, with no paired frames."""

from claifo_sb3.alignment.config import AlignmentConfig
from claifo_sb3.alignment.fitting import align_appearance, fit_alignment
from claifo_sb3.alignment.transform import Alignment

__all__ = ["Alignment", "AlignmentConfig", "align_appearance", "fit_alignment"]
