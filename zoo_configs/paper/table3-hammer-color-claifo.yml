# Table III of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The 84 px frames, the mismatch's values and the reward's scale come from the authors' code.
# - The task is Gymnasium-Robotics' version, with this package's camera, sensors and bundled state expert. The paper's
#   experts are VRL3 policies.
# - `color` also permutes the RGB channels, as the authors' code does. The paper's Table V does not list that.
claifo/adroit-hammer-v0:
  preset: PAPER
  n_timesteps: 4000000
  env_kwargs: {appearance: color, size: 84, action_repeat: 1, shadows: true, reward: paper}
  expert_videos: {episodes: 100}
  augmentation: color
  task_reward_weight: 1.0
