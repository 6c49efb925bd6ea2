"""Envs with each kind of observation, and trained models of them."""

import functools

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from support import make_tiny_model

from claifo_sb3 import DrQv2, PretrainedExtractor, wrappers
from claifo_sb3.envs.dot import DotEnv

#: The ``(height, width)`` that the envs render. ``PixelObservation`` squeezes it into a square.
RENDER_SIZE = (60, 90)


class TwoCameraEnv(DotEnv):
    def add_camera(self, name):
        return self.render_wrist

    def render_wrist(self):
        return 255 - self.render()[::-1]


def make_pixel_env(size=16, frames=3, env=None, **options):
    return wrappers.FrameStack(wrappers.PixelObservation(env or DotEnv(size=RENDER_SIZE), size, **options), frames)


def make_channels_last_env(**options):
    env = wrappers.PixelObservation(DotEnv(size=RENDER_SIZE), (16, 20), **options)
    space = gym.spaces.Box(0, 255, (16, 20, env.observation_space.shape[0]), np.uint8)
    return gym.wrappers.TransformObservation(env, lambda frame: frame.transpose(1, 2, 0), space)


def make_sensor_env():
    """float64 sensors, of which one is nearly constant, and asymmetric float64 action bounds."""
    space = gym.spaces.Box(-100, 100, (2,), np.float64)
    env = gym.wrappers.TransformObservation(DotEnv(size=RENDER_SIZE), lambda state: 50.1 + state * [10, 1e-4], space)
    env.action_space = gym.spaces.Box(np.array([-0.1, 0.3]), np.array([0.7, 1.1]), dtype=np.float64)
    return make_pixel_env(env=env, keep_sensors=True, grayscale=True)


def make_goal_env():
    env = make_pixel_env(env=TwoCameraEnv(size=RENDER_SIZE), policy_camera="wrist")
    goal_spaces = dict.fromkeys(("achieved_goal", "desired_goal"), gym.spaces.Box(-1, 1, (2,)))

    def add_goals(observation):
        position = env.unwrapped._position.astype(np.float32)
        return observation | {"achieved_goal": position, "desired_goal": -position[::-1]}

    return gym.wrappers.TransformObservation(env, add_goals, gym.spaces.Dict({**env.observation_space, **goal_spaces}))


def make_backbone():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 4, 4), torch.nn.BatchNorm2d(4))


#: Each case's ``VecEnv``, which gives the observations that a deployed policy takes.
ENV_FACTORIES = {
    "rgb": lambda: make_vec_env(make_pixel_env),
    "large": lambda: make_vec_env(lambda: make_pixel_env(84, frames=2)),
    "normalized": lambda: make_vec_env(make_sensor_env),
    "goal": lambda: make_vec_env(make_goal_env),
    "pretrained": lambda: make_vec_env(make_pixel_env),
    "vec_frame_stack": lambda: VecFrameStack(make_vec_env(make_channels_last_env), 3),
    "vec_frame_stack_gray": lambda: VecFrameStack(make_vec_env(lambda: make_channels_last_env(grayscale=True)), 4),
    "gymnasium_stack": lambda: make_vec_env(
        lambda: gym.wrappers.FrameStackObservation(make_channels_last_env(), 3, padding_type="zero")
    ),
}


@functools.cache
def train_model(case):
    env, policy_kwargs = ENV_FACTORIES[case](), {"net_arch": [16]}
    if case == "normalized":
        env = VecNormalize(env, norm_obs_keys=["sensors"], clip_obs=1.0)
    if case == "pretrained":
        policy_kwargs["features_extractor_class"] = PretrainedExtractor
        policy_kwargs["features_extractor_kwargs"] = {"make_backbone": make_backbone, "input_size": 24}
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "CnnPolicy"
    return make_tiny_model(DrQv2, env, policy, policy_kwargs=policy_kwargs, policy_flow=True).learn(48)


def predict_actions(model, observations):
    """``model.predict`` on observations that are not normalized."""
    normalizer = model.get_vec_normalize_env()
    return model.predict(normalizer.normalize_obs(observations) if normalizer else observations, deterministic=True)[0]


def iterate_steps(case, step_count):
    """Yield the base env, a batch of one observation and whether it starts an episode, under random actions."""
    env = ENV_FACTORIES[case]()
    env.seed(3)
    env.action_space.seed(3)
    observations, dones = env.reset(), [True]
    for _ in range(step_count):
        yield env.unwrapped.envs[0].unwrapped, observations, dones[0]
        observations, _, dones, _ = env.step(env.action_space.sample()[None])
