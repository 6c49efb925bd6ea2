# The Full mismatch.
claifo/finger-spin-v0:
  n_timesteps: 60000
  expert_videos: {appearance: full}
