# LAIfO with augmentation, at the comparison's budget. paper/table2-* has the published settings, from which this
# differs:
# - It uses this package's learner: smaller networks and frames, its optimizers and discount, 3-step targets and
#   background normalization. The paper has 1-step targets and fixed normalization.
# - It has the default reward and gradient penalty, where the paper has the log reward and no penalty.
# - `color` also permutes the RGB channels, as the authors' code does. The paper's Table V does not list that.
claifo/walker-walk-v0:
  algo: laifo
  n_timesteps: 60000
  expert_videos: {appearance: full}
  augmentation: color
