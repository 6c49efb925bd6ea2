# Another floor texture, and the camera moved by 10 degrees.
claifo/walker-walk-v0:
  n_timesteps: 200000
  expert_videos: {appearance: {floor_pattern: stripes, camera_turn: 10}}
