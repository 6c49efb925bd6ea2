# Held-out task, never used to choose defaults. Imitation reward only; the run's seed samples the videos' appearance.
claifo/metaworld-button-press-v0:
  n_timesteps: 200000
  expert_videos: {appearance: random-per-seed, episodes: 50, fps: 20}  # the agent's step rate
