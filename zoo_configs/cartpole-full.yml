# The Full mismatch.
claifo/cartpole-swingup-v0:
  n_timesteps: 100000
  expert_videos: {appearance: full}
