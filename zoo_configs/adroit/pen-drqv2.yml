# The control: the sparse reward alone.
claifo/adroit-pen-v0:
  algo: drqv2
  n_timesteps: 120000
  env_kwargs:
    appearance: light
    action_repeat: 4
    reward: paper
  task_reward_weight: 0.1
  noise_schedule: [0.8, 0.15, 40000]
