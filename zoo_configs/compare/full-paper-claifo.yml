# C-LAIfO with the paper's augmentation and log reward, and no alignment, flow or inverse model, at the comparison's
# budget. paper/table2-* has the published settings, from which this differs:
# - It uses this package's learner: smaller networks and frames, its optimizers and discount, 3-step targets and
#   background normalization. The paper has 1-step targets and fixed normalization.
# - The discriminator has the default gradient penalty. The paper has none.
# - `color` also permutes the RGB channels, as the authors' code does. The paper's Table V does not list that.
claifo/walker-walk-v0:
  n_timesteps: 60000
  expert_videos: {appearance: full}
  augmentation: color
  inverse_weight: 0.0
  contrastive_batch_size: null
  shift: 0
  reward_form: log
  discriminator_flow: false
  policy_flow: false
