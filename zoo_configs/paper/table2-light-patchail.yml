# Table II of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The light offsets, 0.2 for the expert and -0.25 for the agent, come from the authors' code.
# - The paper does not say where this baseline is augmented. Here the critics and the discriminator both are, which is
#   the default of the authors' code.
# - The discriminator's filters and its gradient penalty come from the authors' code.
claifo/walker-walk-v0:
  algo: patchail
  preset: PAPER_LEARNER
  n_timesteps: 1000000
  env_kwargs: {appearance: dark, size: 64, action_repeat: 1, shadows: true}
  expert_videos: {appearance: bright, episodes: 100}
  augmentation: brightness
  shift: 0
  patch_filters: [32, 64, 128]
