# The expert's body has other colors. This mismatch comes from the authors' code, not from the paper.
claifo/walker-walk-v0:
  n_timesteps: 200000
  expert_videos: {appearance: body}
