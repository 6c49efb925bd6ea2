import numpy as np
import pytest
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from support import (
    ALGORITHMS,
    QUICK,
    evaluate_episodes,
    flatten_weights,
    get_video_arguments,
    make_tiny_model,
    record_dot_videos,
)

from claifo_sb3 import CLAIfO, make_env
from claifo_sb3.buffers import frame_store
from claifo_sb3.learner.augmentations import AUGMENTATIONS

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error:.*runs eagerly")]


def get_capture_flags(model):
    """Whether the update, and the choice of actions, are replayed."""
    return model.trainer.runner._run.graph is not None, model._select_actions.graph is not None


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_graphs_agree_with_eager_steps(augmentation, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    results = []
    for capture in (False, True):
        model = make_tiny_model(device="cuda", precision="float32", cuda_graph=capture, augmentation=augmentation)
        start = flatten_weights(model.learn(56))
        results.append(flatten_weights(model.learn(40, reset_num_timesteps=False)) - start)
        assert get_capture_flags(model) == (capture, capture)
    assert (results[0] - results[1]).norm() < 0.02 * results[0].norm()


class SynchronizingExtractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.linear = torch.nn.Linear(int(np.prod(space.shape)), 8)

    def forward(self, pixels):
        return self.linear(pixels.flatten(1) / max(pixels.max().item(), 1))


def test_synchronizing_extractor_trains_eagerly():
    with pytest.warns(UserWarning, match=r"test_cuda.py:\d+ waits for the GPU"):
        model = make_tiny_model(
            device="cuda", policy_kwargs={"features_extractor_class": SynchronizingExtractor}
        ).learn(100)
    assert get_capture_flags(model) == (False, False) and model._n_updates > 10


def test_updates_do_not_wait_for_the_gpu():
    model = make_tiny_model(device="cuda").learn(100)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for count in range(100, 103):
            model.trainer.start_update(model.replay_buffer, model.batch_size, count)
            model.trainer.finish_update(count, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert get_capture_flags(model) == (True, True)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_graphs_are_captured_on_each_gpu():
    for device in ("cuda:0", "cuda:1"):
        model = make_tiny_model(device=device).learn(100)
        before = flatten_weights(model)
        assert not torch.equal(flatten_weights(model.learn(8, reset_num_timesteps=False)), before)
        assert get_capture_flags(model) == (True, True)


def test_compiled_update_is_captured():
    assert get_capture_flags(make_tiny_model(device="cuda", compile_update=True).learn(100)) == (True, True)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_models_move_between_gpu_and_cpu(algorithm, tmp_path):
    model = make_tiny_model(algorithm, device="auto").learn(100)
    assert model.replay_buffer.store.frames.is_cuda and get_capture_flags(model) == (True, True)
    observation = make_env("dot-reach").reset(seed=0)[0]
    for device in ("cpu", "cuda"):
        model.save_checkpoint(tmp_path / "run")
        loaded = algorithm.load(tmp_path / "run", make_env("dot-reach"), device, **get_video_arguments(algorithm))
        np.testing.assert_allclose(loaded.predict(observation)[0], model.predict(observation)[0], atol=1e-2)
        model = loaded.learn(40, reset_num_timesteps=False)


@pytest.mark.parametrize("on_host", [False, True])
def test_learning_on_the_gpu(on_host, monkeypatch):
    if on_host:
        monkeypatch.setattr(frame_store, "_choose_storage_device", lambda *_: "cpu")
    model = CLAIfO("CnnPolicy", make_env("dot-reach"), record_dot_videos(), seed=0, **QUICK).learn(3000)
    assert evaluate_episodes(model)[0].mean() > 28
