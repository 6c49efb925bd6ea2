# The Full mismatch, from a single video.
claifo/walker-walk-v0:
  n_timesteps: 260000
  expert_videos: {appearance: full, episodes: 1}
