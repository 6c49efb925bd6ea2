# The expert's floor has other colours.
claifo/walker-walk-v0:
  n_timesteps: 160000
  expert_videos: {appearance: floor}
