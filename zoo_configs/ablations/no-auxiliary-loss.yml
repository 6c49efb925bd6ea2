# No inverse model.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  inverse_weight: 0.0
