"""Keyword arguments for published set-ups: ``CLAIfO(..., augmentation="brightness", **presets.PAPER)``."""

from typing import Any

#: The paper's learner and networks, which its baselines share. Gaps in the paper are filled from the authors' code.
PAPER_LEARNER: dict[str, Any] = {
    "learning_rate": 1e-4,
    "discriminator_learning_rate": 4e-4,
    "encoder_learning_rate": None,
    "full_rate_updates": None,
    "averaging": 0.0,
    "buffer_size": 1_000_000,
    "learning_starts": 2000,
    "batch_size": 256,
    "expert_batch_size": None,
    "tau": 0.01,
    "gamma": 0.99,
    "train_freq": 1,
    "n_steps": 1,
    "noise_schedule": (1.0, 0.1, 100_000),
    "target_noise_clip": 0.3,
    "absorbing": False,
    "saturation_penalty": 0.0,
    "normalization": "fixed",
    "inverse_weight": 0.0,
    "moving_fraction": 0.0,
    "color_count": 0,
    "discriminator_flow": False,
    "policy_flow": False,
    "discriminator_arch": (1024, 1024),
    "policy_kwargs": {
        "net_arch": [1024, 1024],
        "layer_norm": False,
        "features_extractor_kwargs": {"layers": [(32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1)]},
    },
}

#: C-LAIfO as the paper states it. ``augmentation`` is left to the user.
PAPER: dict[str, Any] = PAPER_LEARNER | {
    "shift": 0,
    "augment_discriminator": False,
    "contrastive_loss": "infonce",
    "contrastive_weight": 1.0,
    "contrastive_batch_size": None,
    "temperature": 1.0,
    "reward_form": "log",
    "gradient_penalty": 0.0,
}

#: C-LAIfO as the authors' code runs it on the walker.
AUTHORS_CODE: dict[str, Any] = PAPER | {
    "batch_size": 512,
    "train_freq": 2,
    "learning_starts": 4000,
    "discriminator_learning_rate": 1e-4,
    "augment_discriminator": "shift",
    "contrastive_loss": "bilinear",
    "reward_form": "binary",
    "gradient_penalty": 10.0,
    "penalty_form": "probability",
}
