# The critics do not train the encoder.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  critic_trains_encoder: false
