# DisentanGAIL. At our network size and the comparison's budget.
claifo/walker-walk-v0:
  algo: disentangail
  n_timesteps: 60000
  expert_videos: {appearance: full}
  prior_videos: {appearance: full, expert: random}
