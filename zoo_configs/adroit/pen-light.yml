# The sparse reward plus the imitation reward. The agent's appearance differs from the expert's.
claifo/adroit-pen-v0:
  n_timesteps: 120000
  env_kwargs:
    appearance: light
    action_repeat: 4
    reward: paper
  expert_videos: {episodes: 40, reward: paper}
  task_reward_weight: 0.1
  noise_schedule: [0.8, 0.15, 40000]
