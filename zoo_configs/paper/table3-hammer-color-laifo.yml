# Table III at full size.
claifo/adroit-hammer-v0:
  algo: laifo
  preset: PAPER_LEARNER
  n_timesteps: 4000000
  env_kwargs: {appearance: color, size: 84, action_repeat: 1, shadows: true, reward: paper}
  expert_videos: {episodes: 100}
  shift: 4
  reward_form: binary
  gradient_penalty: 10.0
  penalty_form: probability
  task_reward_weight: 1.0
  n_steps: 3
