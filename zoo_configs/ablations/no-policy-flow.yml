# Optical flow for the discriminator alone.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  policy_flow: false
