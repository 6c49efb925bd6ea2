"""Every bundled configuration is valid, and each distinct combination of env and networks takes updates."""

import functools
import itertools
import json

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from claifo_sb3 import make_env
from claifo_sb3.common.observation_spec import ObservationSpec
from claifo_sb3.experiments.config import VIDEO_KEYS, get_algorithm, list_bundled_configs, load_config
from claifo_sb3.experiments.video_cache import get_recording_options, get_task
from claifo_sb3.experts.policies import list_bundled_experts

#: With the algorithm and the observation shape, these settings determine which networks and losses are built.
NETWORK_KEYS = (
    *("policy_kwargs", "discriminator_arch", "patch_filters", "contrastive_loss", "inverse_weight"),
    *("policy_flow", "discriminator_flow", "encoder_learning_rate", "task_reward_weight"),
)
SHORT_RUN = {"learning_starts": 4, "batch_size": 2, "expert_batch_size": 2, "buffer_size": 100, "train_freq": 2}


@functools.cache
def load_bundled_config(name):
    return load_config(name, "claifo/dot-reach-v0" if name == "default" else None)


def get_env_kwargs(config):
    return config.hyperparameters.get("env_kwargs", {})


def select_distinct(get_key):
    """Return the first configuration's name for each distinct key."""
    names = {}
    for name in list_bundled_configs():
        names.setdefault(json.dumps(get_key(load_bundled_config(name)), sort_keys=True), name)
    return list(names.values())


def get_network_key(config):
    has_sensors = any(family in config.env_id for family in ("adroit", "fetch", "metaworld"))
    settings = [config.hyperparameters.get(key, "default") for key in NETWORK_KEYS]
    return config.algo, has_sensors, get_env_kwargs(config).get("size"), settings


@pytest.mark.parametrize("name", list_bundled_configs())
def test_bundled_config_describes_recordable_videos(name):
    config = load_bundled_config(name)
    for key in set(VIDEO_KEYS) & set(config.hyperparameters):
        description = config.hyperparameters[key] | {"appearance": "stock"}  # random-per-seed would build the env
        options = get_recording_options(description, get_task(config.env_id), get_env_kwargs(config), 0)
        assert options["task"] in list_bundled_experts()


@pytest.mark.slow
@pytest.mark.parametrize("name", select_distinct(lambda config: (config.env_id, get_env_kwargs(config))))
def test_bundled_config_env_builds(name):
    config = load_bundled_config(name)
    with gym.make(config.env_id, **get_env_kwargs(config)) as env:
        assert env.reset(seed=0)[0] in env.observation_space


@pytest.mark.slow
@pytest.mark.parametrize("name", select_distinct(get_network_key))
def test_bundled_config_networks_take_updates(name):
    config = load_bundled_config(name)
    settings = {key: value for key, value in config.hyperparameters.items() if key not in ("n_timesteps", "env_kwargs")}
    with gym.make(config.env_id, **get_env_kwargs(config)) as env:
        # Recording and alignment have their own tests, and would take most of the time.
        video_shape = (6, *ObservationSpec(env.observation_space).size, 3)
        for key in set(VIDEO_KEYS) & set(settings):
            settings[key] = np.random.default_rng(0).integers(256, size=video_shape, dtype=np.uint8)
        model = get_algorithm(config.algo)(env=env, **settings | SHORT_RUN | {"align": False}).learn(8)
    assert model._n_updates == 2


@pytest.mark.slow
def test_relocate_camera_shows_every_ball_start_position():
    configs = [load_bundled_config(name) for name in list_bundled_configs() if "relocate" in name]
    (camera,) = {json.dumps(get_env_kwargs(config)["camera"]) for config in configs}
    with make_env("adroit-relocate", camera=json.loads(camera)) as env:
        env.reset(seed=0)
        base_env = env.unwrapped
        base_env.model.site("target").rgba[3] = 0
        for corner in itertools.product((-0.15, 0.15), (-0.15, 0.3)):
            base_env.model.body_pos[base_env.obj_body_id, :2] = corner
            mujoco.mj_forward(base_env.model, base_env.data)
            red, _, blue = np.moveaxis(env.render().astype(int), 2, 0)
            assert (blue - red > 50).sum() >= 4, corner
