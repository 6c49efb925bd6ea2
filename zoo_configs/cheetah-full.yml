# The Full mismatch.
claifo/cheetah-run-v0:
  n_timesteps: 80000
  expert_videos: {appearance: full}
