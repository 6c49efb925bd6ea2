# The sparse reward plus the imitation reward. The agent's appearance differs from the expert's.
claifo/adroit-door-v0:
  n_timesteps: 120000
  env_kwargs:
    appearance: color
    action_repeat: 4
    camera: {lookat: [0.05, -0.05, 0.22], distance: 0.95, azimuth: 90, elevation: -75}
    max_episode_steps: 25
  eval_env_kwargs: {max_episode_steps: 50, reward: paper}
  expert_videos: {episodes: 40, reward: paper, seconds: 0.72}
  task_reward_weight: 0.1
  noise_schedule: [0.6, 0.2, 30000]
  realign_every: 5000
