# Tuning task. Imitation reward only; the run's seed samples the videos' appearance.
claifo/Hopper-v5-v0:
  n_timesteps: 200000
  expert_videos: {appearance: random-per-seed, episodes: 50}
