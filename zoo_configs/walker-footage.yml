# Lossy videos with another size and frame rate, and without their first second.
claifo/walker-walk-v0:
  n_timesteps: 160000
  expert_videos: {appearance: full, size: [120, 160], fps: 30, crf: 23, cut_start: 1.0}
