# The control: the sparse reward alone.
claifo/adroit-relocate-v0:
  algo: drqv2
  n_timesteps: 250000
  env_kwargs: {appearance: light}
