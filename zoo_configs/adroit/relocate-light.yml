# The sparse reward plus the imitation reward. The agent's appearance differs from the expert's.
claifo/adroit-relocate-v0:
  n_timesteps: 120000
  env_kwargs:
    appearance: light
    action_repeat: 4
    camera: {lookat: [0.0, 0.08, 0.16], distance: 0.8, azimuth: -90, elevation: -40}
    max_episode_steps: 25
  eval_env_kwargs: {max_episode_steps: 50, reward: paper}
  expert_videos: {episodes: 100, reward: paper, seconds: 0.72}
  task_reward_weight: 0.1
  noise_schedule: [0.6, 0.2, 30000]
