# Table II of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The light offsets, 0.2 for the expert and -0.25 for the agent, come from the authors' code.
# - The preprocessor is trained, as in the original DisentanGAIL. In the authors' code it receives no updates.
claifo/walker-walk-v0:
  algo: disentangail
  preset: PAPER_LEARNER
  n_timesteps: 1000000
  env_kwargs: {appearance: dark, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: bright, episodes: 100}
  shift: 4
  prior_videos: {appearance: bright, episodes: 100, expert: random}
