# Table II at full size.
claifo/walker-walk-v0:
  algo: laifo
  preset: PAPER_LEARNER
  n_timesteps: 2000000
  env_kwargs: {appearance: stock, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: full, episodes: 100}
  augmentation: color
  shift: 0
  reward_form: binary
  gradient_penalty: 10.0
  penalty_form: probability
