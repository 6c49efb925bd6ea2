"""Expert videos: reading, resampling and writing them."""

from claifo_sb3.videos.expert_videos import ExpertVideos

__all__ = ["ExpertVideos"]
