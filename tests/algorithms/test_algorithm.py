"""What SB3 expects of an algorithm, and what ours promises beyond that."""

import inspect
import io

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from support import ALGORITHMS, TINY, flatten_weights, make_tiny_model, record_dot_videos
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from claifo_sb3 import CLAIfO, DrQv2, make_env, wrappers
from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.envs.dot import DotEnv

pytestmark = pytest.mark.usefixtures("brief_alignment")


def make_channels_last_env():
    return gym.wrappers.AddRenderObservation(DotEnv())


def make_unbounded_env():
    limits = np.finfo(np.float32)
    return gym.wrappers.TransformAction(make_env("dot-reach"), np.sign, gym.spaces.Box(limits.min, limits.max, (2,)))


def make_sensor_env():
    return wrappers.FrameStack(wrappers.PixelObservation(DotEnv(), 16, keep_sensors=True))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_learn_with_equal_seeds_gives_equal_weights(algorithm):
    first, again, other = (flatten_weights(make_tiny_model(algorithm, seed=seed).learn(80)) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("weight", [0.0, 1.0])
@pytest.mark.slow
def test_task_reward_affects_weights_only_with_nonzero_weight(weight):
    envs = make_env("dot-reach"), gym.wrappers.TransformReward(make_env("dot-reach"), lambda reward: 7 - reward)
    options = {"task_reward_weight": weight, "augmentation": "auto"}
    assert torch.equal(*(flatten_weights(make_tiny_model(env=env, **options).learn(80)) for env in envs)) == (
        weight == 0
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: make_vec_env(lambda: make_env("dot-reach"), 3),
        lambda: VecFrameStack(make_vec_env(make_channels_last_env, 2), 3),
        lambda: gym.wrappers.FrameStackObservation(make_channels_last_env(), 2),
        lambda: make_env("dot-reach", size=(16, 24)),
        make_sensor_env,
        lambda: make_env("dot-reach", frame_stack=6),
        lambda: make_env("dot-reach", size=(24, 16), frame_stack=6),
    ],
    ids=[
        "several envs",
        "VecFrameStack",
        "FrameStackObservation",
        "not square",
        "sensors",
        "deep stack",
        "deep narrow stack",
    ],
)
def test_learn_and_predict_accept_observation_layout(algorithm, make):
    env = make()
    model = make_tiny_model(algorithm, env, "MultiInputPolicy").learn(96)
    assert model._n_updates >= 12  # several envs do not mean fewer updates
    single, batch = env.observation_space.sample(), model.env.reset()
    assert model.predict(single)[0].shape == (2,) and model.predict(batch)[0].shape == (model.n_envs, 2)


@pytest.mark.parametrize("blank", [True, False])
def test_expert_stack_padding_matches_env_padding(blank):
    env = gym.wrappers.FrameStackObservation(make_channels_last_env(), 3)
    model = make_tiny_model(env=VecFrameStack(make_vec_env(make_channels_last_env), 3) if blank else env).learn(60)
    for store in (model.reward_learner.dataset.stores[0], model.replay_buffer.store):
        first = store.gather_stacks(store.get_episode_start_ids())
        assert torch.equal(first[:, :3], 0 * first[:, -3:] if blank else first[:, -3:])


def test_sensors_affect_only_actor_and_critic_losses():
    model = make_tiny_model(env=make_sensor_env(), policy="MultiInputPolicy", precision="float32").learn(60)
    agent, videos = (
        model.replay_buffer.sample_transitions(8),
        model.reward_learner.sample_videos(model.replay_buffer, 8),
    )
    terms = []
    for sensors in (agent.sensors, -agent.sensors):
        torch.manual_seed(0)
        terms.append(
            model.trainer.runner.update.compute_losses(agent._replace(sensors=sensors), videos, torch.tensor(0.0))[0]
        )
    assert {name for name in terms[0] if terms[0][name] != terms[1][name]} == {"actor", "critic"}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_float64_actions_with_other_bounds(algorithm):
    space, taken = gym.spaces.Box(np.array([0.0, -30.0]), np.array([10.0, -20.0]), dtype=np.float64), []
    env = gym.wrappers.TransformAction(make_env("dot-reach"), lambda a: taken.append(a) or (a - [5, -25]) / 5, space)
    model = make_tiny_model(algorithm, env).learn(80)
    assert all(action in space for action in taken) and np.ptp(taken, axis=0).min() > 8
    np.testing.assert_allclose(model.replay_buffer.actions[:40], (np.array(taken[:40]) - [5, -25]) / 5, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "updates"),
    [
        ({"train_freq": (1, "episode")}, 2),
        ({"train_freq": (8, "step"), "gradient_steps": 3}, 30),
        ({"train_freq": 4, "gradient_steps": -1}, 80),
        (
            {
                "train_freq": 4,
                "action_noise": NormalActionNoise(np.zeros(2), np.ones(2)),
                "learning_rate": lambda p: p / 1e3,
            },
            20,
        ),
    ],
)
def test_update_count_follows_sb3_schedule_options(options, updates):
    assert make_tiny_model(**options).learn(120)._n_updates == updates


class NormalizedExtractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 6)
        self.net = torch.nn.Sequential(torch.nn.Linear(int(np.prod(space.shape)), 6), torch.nn.BatchNorm1d(6))

    def forward(self, pixels):
        assert pixels.min() >= 0 and pixels.max() <= 1.01
        return self.net(pixels.view(len(pixels), -1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_custom_extractor_batch_norm_changes_only_in_updates(algorithm):
    model = make_tiny_model(algorithm, policy_kwargs={"features_extractor_class": NormalizedExtractor}).learn(40)
    norm = model.policy.encoder.extractor.net[1]
    assert not norm.running_mean.any()
    learned = model.learn(20, reset_num_timesteps=False) and norm.running_mean.clone()
    model.predict(model.observation_space.sample())
    assert learned.any() and torch.equal(learned, norm.running_mean)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"expert_videos": None}, ValueError, "needs expert_videos"),
        ({"expert_videos": "no/such/directory"}, FileNotFoundError, "no expert videos at"),
        ({"expert_videos": record_dot_videos()[0][:3]}, ValueError, "too short"),
        ({"env": "Pendulum-v1"}, ValueError, "needs uint8 pixels"),
        ({"env": "CartPole-v1"}, ValueError, "discrete actions"),
        ({"env": make_env("dot-reach", frame_stack=1)}, ValueError, "unstacked"),
        ({"augmentation": "colr"}, ValueError, "Unknown augmentation"),
        ({"reward_form": "gail"}, ValueError, "Choose from sigmoid"),
        ({"learning_rate": "4e-4"}, ValueError, "learning_rate must be a number"),
        ({"gamma": 1.0}, ValueError, "gamma must be"),
        ({"device": "mps"}, ValueError, "Use 'cpu' or 'cuda'"),
        ({"train_freq": 0}, ValueError, "train_freq must be"),
        ({"env": make_unbounded_env()}, ValueError, "finite range"),
        ({"buffer_size": 10**11}, MemoryError, "Use buffer_size"),
        ({"algorithm": DrQv2, "expert_videos": "videos"}, ValueError, "takes no videos"),
    ],
)
def test_constructor_rejects_invalid_input(options, error, message):
    with pytest.raises(error, match=message):
        make_tiny_model(**options)


@pytest.mark.parametrize("cause", ["sensor observation", "reward", "action", "loss"])
def test_non_finite_value_raises_and_preserves_checkpoint(cause, tmp_path):
    broken = []

    def make_corruptor(kind):
        return lambda value: value * np.nan if broken and kind == cause else value

    env = gym.wrappers.TransformObservation(DotEnv(), make_corruptor("sensor observation"), None)
    env = wrappers.FrameStack(
        wrappers.PixelObservation(gym.wrappers.TransformReward(env, make_corruptor("reward")), 16, True)
    )
    noise = NormalActionNoise(np.zeros(2), np.ones(2))
    options = {"augmentation": make_corruptor("loss"), "task_reward_weight": 1.0, "action_noise": noise}
    model = make_tiny_model(env=env, policy="MultiInputPolicy", **options).learn(60)
    model.save_checkpoint(tmp_path / "run.zip")
    good = (tmp_path / "run.zip").read_bytes()
    broken.append(True)
    noise._mu = make_corruptor("action")(noise._mu)
    with pytest.raises(FloatingPointError, match=f"non-finite {cause}"):
        model.learn(20, reset_num_timesteps=False)
    if cause == "loss":
        with pytest.raises(FloatingPointError, match="Nothing was saved"):
            model.save_checkpoint(tmp_path / "run.zip")
    assert (tmp_path / "run.zip").read_bytes() == good


@pytest.mark.parametrize("interrupt", [True, False], ids=["interrupt", "callback"])
def test_interrupted_model_saves_and_continues(interrupt, tmp_path, capsys):
    def stop(variables, _):
        if variables["self"].num_timesteps == 70 and interrupt:
            raise KeyboardInterrupt
        return variables["self"].num_timesteps != 70

    model = make_tiny_model()
    with pytest.raises(KeyboardInterrupt) if interrupt else torch.enable_grad():
        model.learn(200, stop, progress_bar=True)
    model.save(tmp_path / "model")
    model.learn(32, reset_num_timesteps=False, progress_bar=True)
    assert model.num_timesteps == 102 and capsys.readouterr().err.count("\n") == 2  # one bar for each call


@pytest.mark.slow
def test_tensorboard_logs_metrics_alignment_preview_and_clip(tmp_path):
    make_tiny_model(augmentation="auto", tensorboard_log=tmp_path).learn(400, log_interval=2)
    events = EventAccumulator(str(tmp_path / "CLAIfO_1")).Reload()
    expected = "train/critic_loss train/actor_loss train/contrastive_loss train/imitation_reward rollout/ep_rew_mean"
    expected += " discriminator/accuracy discriminator/start_separation rollout/video_score time/fps"
    assert set(expected.split()) <= set(events.Tags()["scalars"])
    assert events.Images("alignment/expert_aligned_agent")[0].height == 3 * 96
    assert Image.open(io.BytesIO(events.Images("rollout/clip")[0].encoded_image_string)).n_frames > 10


@pytest.mark.slow
def test_separation_by_appearance_warns():
    # A random "expert" differs from the warm-up's agent only in its appearance.
    options = {"augmentation": "none", "contrastive_loss": None, "expert_videos": record_dot_videos(goal="random")}
    with pytest.warns(UserWarning, match="by appearance alone"):
        make_tiny_model(**options).learn(1200, log_interval=1)


@pytest.mark.slow
def test_memory_is_constant_with_full_buffer():
    model, process = (
        make_tiny_model(
            env=make_env("dot-reach", size=64), train_freq=200, batch_size=2, expert_videos=record_dot_videos()[:1]
        ).learn(3000),
        psutil.Process(),
    )
    start = process.memory_info().rss
    model.learn(10_000, reset_num_timesteps=False)
    assert process.memory_info().rss - start < 40e6  # keeping each frame would take 120 MB


def test_set_env_enables_training_of_loaded_model(tmp_path):
    make_tiny_model().learn(60).save(tmp_path / "model")
    model = CLAIfO.load(tmp_path / "model", expert_videos=record_dot_videos())
    with pytest.raises(ValueError, match="no env"):
        model.learn(10)
    with pytest.raises(ValueError, match="spaces do not match"):
        model.set_env(make_env("dot-reach", size=24))
    model.set_env(make_env("dot-reach"))
    before = flatten_weights(model)
    assert not torch.equal(flatten_weights(model.learn(60, reset_num_timesteps=False)), before)


@pytest.mark.parametrize(
    ("video_count", "given", "expected"),
    [
        (5, {}, {"gamma": 0.95, "gradient_penalty": 0.3}),
        (4, {}, {"gamma": 0.98, "gradient_penalty": 3.0}),
        (1, {"gamma": 0.9, "gradient_penalty": 0}, {"gamma": 0.9, "gradient_penalty": 0}),
    ],
)
def test_few_video_defaults_train_as_the_documented_explicit_values(video_count, given, expected, tmp_path):
    videos = record_dot_videos()[:video_count]
    model, explicit = (make_tiny_model(expert_videos=videos, **options).learn(60) for options in (given, expected))
    assert torch.equal(flatten_weights(model), flatten_weights(explicit))
    model.save(tmp_path / "model")
    loaded = CLAIfO.load(tmp_path / "model")
    assert {name: getattr(loaded, name) for name in expected} == expected


def test_default_buffer_size_is_larger_with_task_reward():
    sizes = [
        make_tiny_model(buffer_size=None, task_reward_weight=weight).replay_buffer.buffer_size for weight in (0, 0.1)
    ]
    assert sizes == [64_000, 200_000]


def test_base_algorithm_alone_trains_as_drqv2():
    options = {"gamma": 0.98, "contrastive_loss": None, "inverse_weight": 0, "policy_flow": False}
    shared = {key: value for key, value in TINY.items() if key != "expert_batch_size"}
    model = PixelOffPolicyAlgorithm("CnnPolicy", make_env("dot-reach"), seed=0, **shared | options).learn(60)
    assert torch.equal(flatten_weights(model), flatten_weights(make_tiny_model(DrQv2).learn(60)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_signature_lists_documented_options_with_the_class_defaults(algorithm):
    parameters = inspect.signature(algorithm).parameters
    assert parameters["inverse_weight"].default == (3.0 if algorithm is CLAIfO else 0.0)
    assert list(parameters)[:2] == ["policy", "env"]
    undocumented = {name for name in parameters if f":param {name}:" not in algorithm.__doc__}
    assert undocumented <= {"policy", "env", "_init_setup_model"}
