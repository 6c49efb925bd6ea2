# The paper's Full mismatch, with the colors of the authors' code: the expert's body, floor and sky have other colors.
claifo/walker-walk-v0:
  n_timesteps: 200000
  expert_videos: {appearance: full}
