# C-LAIfO with the paper's augmentation and log reward, and no alignment, flow or inverse model, at the comparison's
# budget. paper/table2-* has the published settings, from which this differs:
# - It uses this package's learner: smaller networks and frames, its optimizers and discount, 3-step targets and
#   background normalization. The paper has 1-step targets and fixed normalization.
# - The discriminator has the default gradient penalty. The paper has none.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  augmentation: brightness
  inverse_weight: 0.0
  contrastive_batch_size: null
  shift: 0
  reward_form: log
  discriminator_flow: false
  policy_flow: false
