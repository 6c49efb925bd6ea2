# Each video in a different appearance.
claifo/walker-walk-v0:
  n_timesteps: 160000
  expert_videos: {appearance: random}
