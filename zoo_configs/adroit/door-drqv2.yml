# The control: the sparse reward alone.
claifo/adroit-door-v0:
  algo: drqv2
  n_timesteps: 120000
  env_kwargs:
    appearance: light
    action_repeat: 4
    camera: {lookat: [0.05, -0.05, 0.22], distance: 0.95, azimuth: 90, elevation: -75}
    max_episode_steps: 25
  eval_env_kwargs: {max_episode_steps: 50, reward: paper}
  task_reward_weight: 0.1
  noise_schedule: [0.6, 0.2, 30000]
