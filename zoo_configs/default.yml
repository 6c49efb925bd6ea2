# Used with --env alone: records the task's bundled expert in the stock appearance.
default:
  n_timesteps: 200000
  expert_videos: {}
