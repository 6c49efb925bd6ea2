# Table III of the paper, at its network size and budget. Differences from its text, and values that it omits:
# - The 84 px frames, the mismatch's values and the reward's scale come from the authors' code.
# - The task is Gymnasium-Robotics' version, with this package's camera, sensors and bundled state expert. The paper's
#   experts are VRL3 policies.
# - The 4 px shift comes from the authors' code.
claifo/adroit-pen-v0:
  algo: laifo
  preset: PAPER_LEARNER
  n_timesteps: 4000000
  env_kwargs: {appearance: color, size: 84, action_repeat: 1, shadows: true, reward: paper}
  expert_videos: {episodes: 100}
  shift: 4
  reward_form: log
  gradient_penalty: 0.0
  task_reward_weight: 1.0
