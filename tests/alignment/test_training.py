"""Alignment within training and ``claifo inspect``, on the dot tasks."""

import numpy as np
import pytest
import torch
from support import make_tiny_model, record_dot_videos

from claifo_sb3 import CLAIfO, align_appearance, make_env, record
from claifo_sb3.alignment.inspection import inspect_videos
from claifo_sb3.cli import main
from claifo_sb3.learner import augmentations
from claifo_sb3.videos.writing import write_mp4

pytestmark = pytest.mark.slow


def compute_error(frames, expected):
    return np.abs(frames.astype(int) - expected).mean()


def test_align_each_appearance_gets_its_own_map():
    videos = {appearance: record_dot_videos(appearance) for appearance in ("stock", "full", "dark")}
    state, expected = torch.get_rng_state(), videos["stock"][3]
    alignment = align_appearance([video for each in videos.values() for video in each], make_env("dot-reach"))
    assert compute_error(alignment(expected), expected) < 0.5
    for frames in (videos["full"][3], videos["dark"][3]):
        assert compute_error(alignment(frames), expected) < 0.08 * compute_error(frames, expected)
    assert torch.equal(state, torch.get_rng_state())


def test_align_env_of_varying_exposure_keeps_the_dot_at_its_goal(tmp_path):
    """Five random starts also match a mirrored and zoomed view, in which the goal is outside the frame."""
    record("dot-reach", tmp_path, 5, "full")
    alignment = align_appearance(tmp_path, make_env("dot-reach", frame_mismatch="exposure"))
    assert alignment.accepted and alignment.framing is None
    video, expected = (record_dot_videos(appearance)[0] for appearance in ("full", "stock"))
    assert expected[-1, ..., 0].flat[alignment(video)[-1, ..., 0].argmax()] > 150  # the dot is reddest


def test_align_discrete_grayscale_env_is_accepted(brief_alignment):
    alignment = align_appearance(record_dot_videos("stock", "dot-discrete"), make_env("dot-discrete", grayscale=True))
    assert alignment.accepted and alignment.maps == [None]


def test_learn_unfit_video_is_named_and_excluded(tmp_path, brief_alignment):
    noise = np.random.default_rng(0).integers(256, size=(30, 16, 16, 3), dtype=np.uint8)
    for name, frames in [*enumerate(record_dot_videos()), ("stray", noise)]:
        np.save(tmp_path / f"{name}.npy", frames)
    model = make_tiny_model(expert_videos=tmp_path, augmentation="auto")
    with pytest.warns(UserWarning, match=r"1 of \d+ videos are left out.*remove them: [^,]*stray.npy"):
        model.learn(60)
    assert model.alignment.accepted
    assert len(model.reward_learner.dataset.stores[0].get_episode_start_ids()) == len(record_dot_videos())
    model.save(tmp_path / "model")
    assert CLAIfO.load(tmp_path / "model").alignment.is_excluded(noise)


def test_learn_rejected_alignment_warns_and_uses_color_augmentation(brief_alignment):
    noise = np.random.default_rng(0).integers(256, size=(3, 30, 16, 16, 3), dtype=np.uint8)
    model = make_tiny_model(expert_videos=noise, augmentation="auto")
    with pytest.warns(UserWarning, match="alignment was rejected"):
        model.learn(60)
    assert not model.alignment.accepted
    np.testing.assert_array_equal(model.alignment(noise[0]), noise[0])
    assert model.trainer.runner.update.augment is augmentations.distort_colors


def test_load_keeps_every_stage_and_refits_for_other_videos(tmp_path, brief_alignment):
    gains = np.linspace(1, 0.6, len(record_dot_videos()[0]))[:, None, None, None]
    videos = [(gains * video[:, ::-1]).astype(np.uint8) for video in record_dot_videos()]
    model = make_tiny_model(expert_videos=videos, augmentation="auto").learn(60)
    assert any(model.alignment.exposures) and model.alignment.framing and any(model.alignment.maps)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(CLAIfO.load(tmp_path / "model").alignment(videos[0]), model.alignment(videos[0]))
    other = CLAIfO.load(tmp_path / "model", make_env("dot-reach"), expert_videos=record_dot_videos("stock")).learn(60)
    assert "left alone" in other.alignment.reason


def test_inspect_fits_the_same_alignment_as_training(brief_alignment):
    trained = make_tiny_model(augmentation="auto").learn(60).alignment
    inspected = inspect_videos(record_dot_videos(), make_env("dot-reach")).alignment
    assert (inspected.reason, inspected.checks) == (trained.reason, trained.checks)
    np.testing.assert_array_equal(inspected(record_dot_videos()[0]), trained(record_dot_videos()[0]))


def test_inspect_command_good_videos_pass(in_tmp, capsys, brief_alignment):
    record("dot-reach", "videos", 12, "full")
    main(["inspect", "videos", "--env", "dot-reach"])
    assert capsys.readouterr().out.count(": OK.") == 3
    assert (in_tmp / "inspect.png").stat().st_size > 5000


def test_inspect_command_video_options_reach_the_loader(in_tmp, capsys):
    (in_tmp / "videos").mkdir()
    for index, frames in enumerate(record_dot_videos("stock")):
        write_mp4(in_tmp / "videos" / f"{index}.mp4", np.pad(frames, ((0, 0), (0, 0), (0, 16), (0, 0))), 3)
    rate = str(make_env("dot-reach").metadata["render_fps"])
    main(["inspect", "videos", "--env", "dot-reach", "--crop", "0", "0", "16", "16", "--source-fps", rate])
    assert capsys.readouterr().out.count(": OK.") == 3


def test_inspect_slow_and_shifted_videos_are_reported(tmp_path, brief_alignment):
    for index, frames in enumerate(record_dot_videos()):
        write_mp4(tmp_path / f"{index}.mp4", np.pad(frames, ((0, 0), (3, 0), (0, 0), (0, 0)), "edge")[:, :16], 5)
    with pytest.warns(UserWarning, match="frames repeat"):
        verdicts = inspect_videos({"path": tmp_path, "source_fps": 5}, make_env("dot-reach")).verdicts
    assert verdicts["Frame rate"].status == "PROBLEM" and not verdicts["Framing"].passed
