# The paper's Light mismatch, with the offsets of the authors' code: a bright expert and a dark agent.
claifo/walker-walk-v0:
  n_timesteps: 200000
  env_kwargs: {appearance: dark}
  expert_videos: {appearance: bright}
