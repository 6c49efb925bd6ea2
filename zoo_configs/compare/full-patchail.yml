# PatchAIL with augmentation. At our network size and the comparison's budget.
claifo/walker-walk-v0:
  algo: patchail
  n_timesteps: 60000
  expert_videos: {appearance: full}
  augmentation: color
