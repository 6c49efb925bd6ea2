# A moving color pattern in place of the sky.
claifo/walker-walk-v0:
  n_timesteps: 200000
  expert_videos: {frame_mismatch: [background]}
