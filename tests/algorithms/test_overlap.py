"""With two threads, gradients are computed during the rollout. The result must be that of one thread."""

import threading

import gymnasium as gym
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from support import ALGORITHMS, flatten_weights, get_video_arguments, make_tiny_model

from claifo_sb3 import CLAIfO, make_env
from claifo_sb3.learner.update import Update

pytestmark = pytest.mark.usefixtures("brief_alignment")


@pytest.fixture(autouse=True)
def restore_thread_count():
    yield
    torch.set_num_threads(1)


@pytest.fixture
def loss_threads(monkeypatch):
    """The thread of each call to the losses, and its number of torch threads."""
    threads, compute_losses = [], Update.compute_losses

    def record_thread(*arguments):
        threads.append((threading.current_thread(), torch.get_num_threads()))
        return compute_losses(*arguments)

    monkeypatch.setattr(Update, "compute_losses", record_thread)
    return threads


class TorchNoise(gym.ActionWrapper):
    def action(self, action):
        return (action + 0.1 * torch.randn(action.shape).numpy()).clip(-1, 1)


class StepCallback(BaseCallback):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return self.function(self.model) is not False


def train_weights(thread_count, *arguments, callback=None, **options):
    torch.set_num_threads(1)  # orthogonal initialization rounds differently with more
    model = make_tiny_model(*arguments, **options)
    torch.set_num_threads(thread_count)
    return flatten_weights(model.learn(100, callback))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_two_threads_give_the_weights_of_one(algorithm, loss_threads):
    expected = train_weights(1, algorithm, TorchNoise(make_env("dot-reach")))
    assert {thread for thread, _ in loss_threads} == {threading.main_thread()}
    loss_threads.clear()
    assert torch.equal(train_weights(2, algorithm, TorchNoise(make_env("dot-reach"))), expected)
    assert all(thread is not threading.main_thread() and count == 1 for thread, count in loss_threads[1:])
    assert len(loss_threads) == 15 and torch.get_num_threads() == 2


@pytest.mark.slow
def test_realignment_discards_the_prefetched_batch():
    options = {"augmentation": "auto", "realign_every": 8}
    assert torch.equal(train_weights(2, **options), train_weights(1, **options))


def test_callback_can_save_and_replace_parameters(tmp_path):
    def reload(model):
        if model.num_timesteps in (62, 80):
            model.save(tmp_path / "model")
            model.set_parameters(tmp_path / "model")

    assert torch.equal(train_weights(2, callback=StepCallback(reload)), train_weights(1, callback=StepCallback(reload)))


def test_checkpoint_resumes_exactly(tmp_path):
    model = make_tiny_model()
    torch.set_num_threads(2)
    model.learn(80).save_checkpoint(tmp_path / "run")
    expected = flatten_weights(model.learn(40, reset_num_timesteps=False))
    resumed = CLAIfO.load(tmp_path / "run", make_env("dot-reach"), "cpu", **get_video_arguments(CLAIfO))
    assert torch.equal(flatten_weights(resumed.learn(40, reset_num_timesteps=False)), expected)


def test_stopping_in_a_rollout_takes_no_step_and_ends_the_thread():
    torch.set_num_threads(2)
    model = make_tiny_model().learn(100, StepCallback(lambda model: model.num_timesteps < 62))
    assert model._n_updates == 5 and not model.trainer.has_started_update
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("claifo")]
    assert model.learn(8, reset_num_timesteps=False)._n_updates == 7


def test_error_in_the_thread_reaches_the_caller(monkeypatch):
    torch.set_num_threads(2)
    model = make_tiny_model().learn(60)
    monkeypatch.setattr(Update, "compute_losses", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.learn(8, reset_num_timesteps=False)
    assert torch.get_num_threads() == 2


def test_user_augmentation_runs_in_the_main_thread(loss_threads):
    train_weights(2, augmentation=lambda stacks: stacks + torch.randn_like(stacks))
    assert set(loss_threads) == {(threading.main_thread(), 2)}
