# No optical flow anywhere.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  discriminator_flow: false
  policy_flow: false
