"""Prints a hash of the weights after short seeded runs: python benchmarks/weight_hashes.py

A refactoring must leave every line unchanged. Hashes depend on the CPU and on torch, so compare them on one machine.
"""

import hashlib
import tempfile
from collections.abc import Iterator
from typing import Any

import torch
from stable_baselines3 import PPO, SAC

import claifo_sb3 as claifo
from claifo_sb3 import CLAIfO, make_env, presets, wrappers

SMALL = {"learning_starts": 60, "batch_size": 16, "buffer_size": 1000, "seed": 3, "device": "cpu"}


def hash_weights(*modules: torch.nn.Module) -> str:
    tensors = (tensor for module in modules for _, tensor in sorted(module.state_dict().items()))
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()[:16]


def run_cases(videos: str, prior_videos: str) -> Iterator[tuple[str, str]]:
    cases: dict[str, tuple[type, dict[str, Any]]] = {
        "CLAIfO": (CLAIfO, {}),
        "CLAIfO, PAPER": (CLAIfO, presets.PAPER | {"augmentation": "full"}),
        "CLAIfO, AUTHORS_CODE": (CLAIfO, presets.AUTHORS_CODE | {"augmentation": "color"}),
        "CLAIfO, BYOL, task reward": (CLAIfO, {"contrastive_loss": "byol", "task_reward_weight": 0.5, "align": False}),
        "LAIfO": (claifo.LAIfO, {}),
        "PatchAIL": (claifo.PatchAIL, {}),
        "DisentanGAIL": (claifo.DisentanGAIL, {"prior_videos": prior_videos}),
        "DrQv2": (claifo.DrQv2, {}),
    }
    for name, (algorithm, options) in cases.items():
        sources = {} if algorithm is claifo.DrQv2 else {"expert_videos": videos}
        model = algorithm("CnnPolicy", make_env("dot-survive", size=20), **sources | options | SMALL).learn(120)
        yield name, hash_weights(model.policy, model.objectives)
    for algorithm, options in ((SAC, SMALL), (PPO, {"n_steps": 40, "batch_size": 20, "seed": 3, "device": "cpu"})):
        augmentation = "auto" if algorithm is SAC else "brightness"
        callback = claifo.DiscriminatorCallback(videos, augmentation=augmentation, learning_starts=50, batch_size=16)
        networks = {"features_extractor_class": claifo.ContrastiveExtractor, "net_arch": [32]}
        env = wrappers.ImitationReward(make_env("dot-survive", size=20))
        model = algorithm("CnnPolicy", env, policy_kwargs=networks, **options).learn(120, callback)
        reward = callback.reward_model
        yield f"{algorithm.__name__}, callback", hash_weights(model.policy, reward.encoder, reward.discriminator)


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        claifo.record("dot-survive", f"{directory}/expert", 6, "full", size=20)
        claifo.record("dot-survive", f"{directory}/prior", 6, "full", "random", size=20)
        for name, digest in run_cases(f"{directory}/expert", f"{directory}/prior"):
            print(digest, name, flush=True)


if __name__ == "__main__":
    main()
