# Table II of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The colors of the Full mismatch come from the authors' code.
# - `color` also permutes the RGB channels, as the authors' code does. The paper's Table V does not list that.
# - The paper does not say where this baseline is augmented. Here the critics and the discriminator both are, which is
#   the default of the authors' code.
# - The discriminator's filters and its gradient penalty come from the authors' code.
claifo/walker-walk-v0:
  algo: patchail
  preset: PAPER_LEARNER
  n_timesteps: 2000000
  env_kwargs: {appearance: stock, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: full, episodes: 100}
  augmentation: color
  shift: 0
  patch_filters: [32, 64, 128]
