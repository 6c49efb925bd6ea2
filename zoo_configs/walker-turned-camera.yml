# The colors of Full, and the camera turned by 15 degrees.
claifo/walker-walk-v0:
  n_timesteps: 200000
  expert_videos:
    appearance:
      camera_turn: 15
      body: [0.979, 0.608, 0.106, 0.917]
      floor: [[0.331, 0.430, 0.852], [0.011, 0.260, 0.400]]
      sky: [[0.570, 0.811, 0.834], [0.493, 0.011, 0.082]]
