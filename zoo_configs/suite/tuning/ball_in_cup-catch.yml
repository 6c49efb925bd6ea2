# Tuning task. Imitation reward only; the run's seed samples the videos' appearance.
claifo/ball_in_cup-catch-v0:
  n_timesteps: 200000
  expert_videos: {appearance: random-per-seed, episodes: 50}
