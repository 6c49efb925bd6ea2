# The generic augmentation, after alignment.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  augmentation: full
  align: true
