# Table I at full size. The paper does not give its two targets' δ; -0.25 is the one that its code documents.
claifo/walker-walk-v0:
  preset: PAPER
  n_timesteps: 1000000
  env_kwargs: {appearance: dark, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: bright, episodes: 100}
  augmentation: brightness
