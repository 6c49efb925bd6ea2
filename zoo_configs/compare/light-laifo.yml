# LAIfO with augmentation, at the comparison's budget. paper/table2-* has the published settings, from which this
# differs:
# - It uses this package's learner: smaller networks and frames, its optimizers and discount, 3-step targets and
#   background normalization. The paper has 1-step targets and fixed normalization.
# - It has the default reward and gradient penalty, where the paper has the log reward and no penalty.
claifo/walker-walk-v0:
  algo: laifo
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  augmentation: brightness
