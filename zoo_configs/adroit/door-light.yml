# The sparse reward plus the imitation reward. The agent's look differs from the expert's.
claifo/adroit-door-v0:
  n_timesteps: 250000
  env_kwargs: {appearance: light}
  expert_videos: {episodes: 100}
  task_reward_weight: 1.0
