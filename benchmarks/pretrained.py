"""Compares a frozen ResNet-18 with the default encoder on one task: python benchmarks/pretrained.py

It needs the timm package, and downloads timm/resnet18.a1_in1k from the Hugging Face Hub.
"""

import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
from stable_baselines3.common.env_util import make_vec_env

from claifo_sb3 import CLAIfO, PretrainedExtractor, make_env, record
from claifo_sb3.experiments.evaluation import EvaluationCallback
from claifo_sb3.experiments.report import format_markdown_table

TASK, STEPS, EVALUATION_INTERVAL, SEED = "metaworld-drawer-open", 12_000, 4000, 30


def make_backbone() -> torch.nn.Module:
    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0, global_pool="")


RESNET = {"make_backbone": make_backbone, "input_size": 64}
ENCODERS = {
    "frozen ResNet-18": {"features_extractor_class": PretrainedExtractor, "features_extractor_kwargs": RESNET},
    "default": {},
}


def train_model(video_directory: str, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    model = CLAIfO("MultiInputPolicy", make_env(TASK), video_directory, policy_kwargs=policy_kwargs, seed=SEED)
    evaluation = EvaluationCallback(make_vec_env(lambda: make_env(TASK), seed=1_000_000), EVALUATION_INTERVAL, 10)
    model.learn(STEPS, evaluation)
    return {f"success at {entry['step']:,} steps": entry["success"] for entry in evaluation.result["evaluations"]}


def main() -> None:
    torch.set_num_threads(1)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        record(TASK, directory, appearance="bright", seed=1000)
        for name, policy_kwargs in ENCODERS.items():
            rows.append({"encoder": name} | train_model(directory, policy_kwargs))
            print(rows[-1], flush=True)
    (Path(__file__).parent / "results" / "pretrained.md").write_text(format_markdown_table(rows))


if __name__ == "__main__":
    main()
