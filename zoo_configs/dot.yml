# The tiny task: learned in under a minute.
claifo/dot-reach-v0:
  n_timesteps: 4000
  expert_videos: {appearance: full}
  learning_starts: 400
  noise_schedule: [1.0, 0.2, 2000]
  full_rate_updates: 300
