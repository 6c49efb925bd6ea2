import re
from pathlib import Path
from unittest import mock

import pytest
from support import write_config

from claifo_sb3.cli import main
from claifo_sb3.experiments import latents

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp", "brief_alignment")]

QUIET = ["--verbose", "0", "--seed", "0"]


def test_report_latents_with_time_limit_separates_behavior_but_not_appearance(capsys):
    main(["train", write_config("a.yml", augmentation="auto", env_kwargs={"max_episode_steps": 36}), *QUIET])
    main(["report", "logs", "--latents"])
    behavior, appearance = map(int, re.search(r"behavior (\d+)%, appearance (\d+)%", capsys.readouterr().out).groups())
    assert behavior > 75 and appearance < 75
    assert len(list(Path("report").glob("latents-*.png"))) == 1


def test_report_latents_accepts_grayscale_frames_and_sensors():
    env_kwargs = {"grayscale": True, "sensors": [0], "action_repeat": 4}
    main(["train", write_config("a.yml", n_timesteps=8, env_kwargs=env_kwargs, normalize=True), *QUIET])
    main(["report", "logs", "--latents"])
    assert len(list(Path("report").glob("latents-*.png"))) == 1


def test_report_latents_uses_env_kwargs_from_command_line(monkeypatch):
    config = write_config("a.yml", n_timesteps=8, env_kwargs={"action_repeat": 2})
    main(["train", config, *QUIET, "--env-kwargs", "appearance:dict(body=(1.0,0.0,1.0))"])
    plot_latents = mock.Mock(return_value=latents.LatentReport(mock.Mock(), 1.0, 0.5))
    monkeypatch.setattr(latents, "plot_latents", plot_latents)
    main(["report", "logs", "--latents"])
    appearance = {"body": (1.0, 0.0, 1.0)}
    assert plot_latents.call_args.args[2:] == ("full", appearance)
    assert plot_latents.call_args.kwargs["env_kwargs"] == {"action_repeat": 2, "appearance": appearance}
