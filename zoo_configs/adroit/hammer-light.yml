# The sparse reward plus the imitation reward. The agent's appearance differs from the expert's.
claifo/adroit-hammer-v0:
  n_timesteps: 120000
  env_kwargs:
    appearance: light
    action_repeat: 4
    camera: {lookat: [0.0, -0.13, 0.08], distance: 0.62, azimuth: -90, elevation: -70}
    max_episode_steps: 20
  eval_env_kwargs: {max_episode_steps: 50, reward: paper}
  expert_videos: {episodes: 40, reward: paper, seconds: 0.64}
  task_reward_weight: 0.1
  noise_schedule: [0.6, 0.2, 30000]
