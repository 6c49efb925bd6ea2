# No mismatch.
claifo/walker-walk-v0:
  n_timesteps: 160000
  expert_videos: {appearance: stock}
