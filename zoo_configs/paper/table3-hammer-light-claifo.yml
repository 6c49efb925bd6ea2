# Table III at full size.
claifo/adroit-hammer-v0:
  preset: PAPER
  n_timesteps: 4000000
  env_kwargs: {appearance: light, size: 84, action_repeat: 1, shadows: true, reward: paper}
  expert_videos: {episodes: 100}
  augmentation: brightness-adroit
  task_reward_weight: 1.0
  n_steps: 3
