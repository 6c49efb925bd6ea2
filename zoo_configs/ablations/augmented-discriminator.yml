# The brightness augmentation, in the discriminator's step too.
claifo/walker-walk-v0:
  n_timesteps: 60000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
  augmentation: brightness
  augment_discriminator: true
