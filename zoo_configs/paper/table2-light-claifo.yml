# Table II at full size.
claifo/walker-walk-v0:
  preset: PAPER
  n_timesteps: 1000000
  env_kwargs: {appearance: dark, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: bright, episodes: 100}
  augmentation: brightness
