# DisentanGAIL, at the comparison's budget. paper/table2-* has the published settings, from which this differs:
# - It uses this package's learner: smaller networks and frames, its optimizers and discount, 3-step targets and
#   background normalization. The paper has 1-step targets and fixed normalization.
claifo/walker-walk-v0:
  algo: disentangail
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  prior_videos: {appearance: bright, expert: random}
