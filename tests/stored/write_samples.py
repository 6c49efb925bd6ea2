"""Writes samples of every stored key with the installed release: python tests/stored/write_samples.py DIRECTORY"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule

import claifo_sb3 as claifo

NETWORKS = {"net_arch": [8], "features_extractor_kwargs": {"layers": [(4, 4, 4)], "features_dim": 6}}
SMALL = {"learning_starts": 40, "batch_size": 8, "buffer_size": 200, "discriminator_arch": [8], "seed": 0}


def make_sample_env():
    return claifo.make_env("dot-reach", frame_mismatch="exposure")


def get_observations():
    return np.stack([claifo.make_env("dot-reach").reset(seed=seed)[0] for seed in range(4)])


def write_samples():
    claifo.record("dot-reach", "recording", 5, "full")
    every_key = {"realign_every": 1000, "task_reward_weight": 0.5, "learning_rate": LinearSchedule(1e-3, 1e-4, 1)}
    every_key["action_noise"] = NormalActionNoise(np.zeros(2), np.ones(2))
    cases = {
        "CLAIfO": {"expert_videos": "recording", **every_key},
        "LAIfO": {"expert_videos": "recording"},
        "PatchAIL": {"expert_videos": "recording", "patch_filters": (4,)},
        "DisentanGAIL": {"expert_videos": "recording", "prior_videos": "recording"},
        "DrQv2": {},
    }
    expected = {}
    for name, options in cases.items():
        model = getattr(claifo, name)("CnnPolicy", make_sample_env(), policy_kwargs=NETWORKS, **SMALL | options)
        model.learn(80)
        expected[name] = model.predict(get_observations())[0].tolist()
        model.save_checkpoint(name)
        if name == "CLAIfO":
            expected["aligned"] = model.alignment(claifo.ExpertVideos.load("recording").episodes[0])[5].tolist()
            expected["score"] = model.reward_model.score("recording", align=True)
            model.reward_model.save("reward")
            model.policy.save("policy.pth")
            model.save_replay_buffer("replay")
    networks = NETWORKS | {"features_extractor_class": claifo.ContrastiveExtractor}
    model = SAC("CnnPolicy", claifo.make_env("dot-reach"), buffer_size=1, policy_kwargs=networks, seed=0)
    model.save("SAC")
    expected["SAC"] = model.predict(get_observations(), deterministic=True)[0].tolist()
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    write_samples()
