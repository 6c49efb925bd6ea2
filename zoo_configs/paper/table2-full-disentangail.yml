# Table II of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The colors of the Full mismatch come from the authors' code.
# - The preprocessor is trained, as in the original DisentanGAIL. In the authors' code it receives no updates.
claifo/walker-walk-v0:
  algo: disentangail
  preset: PAPER_LEARNER
  n_timesteps: 2000000
  env_kwargs: {appearance: stock, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: full, episodes: 100}
  shift: 4
  prior_videos: {appearance: full, episodes: 100, expert: random}
