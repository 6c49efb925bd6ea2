import contextlib
import shutil
from pathlib import Path

import pytest
from support import write_config

from claifo_sb3.cli import main

pytestmark = pytest.mark.slow

CONFIG_NAMES = ("a.yml", "b.yml", "other/a.yml")


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    """One numbered run for each of ``CONFIG_NAMES``, whose episodes have 3, 4 and 5 steps."""
    directory = tmp_path_factory.mktemp("runs")
    (directory / "other").mkdir()
    with contextlib.chdir(directory):
        for length, name in enumerate(CONFIG_NAMES, 3):
            write_config(
                name, n_timesteps=4, expert_videos=None, algo="drqv2", env_kwargs={"max_episode_steps": length}
            )
            main(["train", name, "--verbose", "0"])
    return directory


@pytest.mark.parametrize(
    ("arguments", "episode_length"),
    [
        (["a.yml"], 3),
        (["b.yml"], 4),
        (["other/a.yml"], 5),
        (["b.yml", "--exp-id", "2"], 4),
        (["logs/drqv2/claifo-dot-reach-v0_1"], 3),
        (["--algo", "drqv2", "--env", "claifo/dot-reach-v0"], 5),
    ],
)
def test_enjoy_selects_run_of_named_config(arguments, episode_length, trained_directory, monkeypatch, capsys):
    monkeypatch.chdir(trained_directory)
    main(["enjoy", *arguments, "-n", "6", "--no-render"])
    assert f"Mean episode length: {episode_length}.00" in capsys.readouterr().out


def test_enjoy_run_of_other_config_is_rejected(trained_directory, monkeypatch):
    monkeypatch.chdir(trained_directory)
    with pytest.raises(SystemExit, match=r"no run of a\.yml numbered 2"):
        main(["enjoy", "a.yml", "--exp-id", "2"])


@pytest.mark.parametrize(
    ("filename", "text", "message"),
    [
        ("args.yml", "!!python/object/apply:os.mkdir [marker]", "must hold plain data"),
        ("config.yml", "tau: !!python/object/apply:os.mkdir [marker]", "must hold plain data"),
        ("config.yml", "normalize: os.mkdir('marker')", "normalize must be"),
    ],
)
def test_enjoy_code_in_run_yaml_is_not_evaluated(filename, text, message, trained_directory, in_tmp):
    shutil.copytree(trained_directory / "logs/drqv2/claifo-dot-reach-v0_1", "run")
    Path("run/claifo-dot-reach-v0", filename).write_text(text)
    with pytest.raises(SystemExit, match=message):
        main(["enjoy", "run", "--no-render"])
    assert not Path("marker").exists()
