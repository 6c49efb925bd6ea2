# This package's defaults, at the comparison's budget.
claifo/walker-walk-v0:
  n_timesteps: 60000
  expert_videos: {appearance: full}
