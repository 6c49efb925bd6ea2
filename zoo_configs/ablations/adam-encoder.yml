# Adam for the encoder, instead of Muon.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  encoder_learning_rate: null
