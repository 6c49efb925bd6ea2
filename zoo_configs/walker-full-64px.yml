# The Full mismatch at the paper's rendering.
claifo/walker-walk-v0:
  n_timesteps: 160000
  env_kwargs: {size: 64, shadows: true}
  expert_videos: {appearance: full}
