# The drawer has the robot's color in the videos, and its casing's in the env.
claifo/metaworld-drawer-open-v0:
  n_timesteps: 15000
  expert_videos: {appearance: full}
