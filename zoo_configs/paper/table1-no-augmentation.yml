# Table I of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The light offsets, 0.2 for the expert and -0.25 for the agent, come from the authors' code. The paper gives the
#   offset of neither of Table I's two targets, so only this one has a configuration.
claifo/walker-walk-v0:
  preset: PAPER
  n_timesteps: 1000000
  env_kwargs: {appearance: dark, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: bright, episodes: 100}
  augmentation: none
