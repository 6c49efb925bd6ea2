"""Learn dot-reach from videos in another appearance, without the env's reward. It takes under a minute."""

import tempfile

from stable_baselines3.common.evaluation import evaluate_policy

from claifo_sb3 import CLAIfO, make_env, record

with tempfile.TemporaryDirectory() as video_directory:
    expert_return = record("dot-reach", video_directory, appearance="full")["mean_return"]
    model = CLAIfO("CnnPolicy", make_env("dot-reach"), video_directory, noise_schedule=(1.0, 0.2, 2000), seed=0)

model.learn(5000, progress_bar=True)
agent_return, _ = evaluate_policy(model, model.get_env())
print(f"Expert: {expert_return:.1f}. Agent: {agent_return:.1f}.")
