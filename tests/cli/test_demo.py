import json

import pytest
from PIL import Image

from claifo_sb3 import CLAIfO
from claifo_sb3.cli import main
from claifo_sb3.cli.commands import COMMANDS

pytestmark = pytest.mark.usefixtures("brief_alignment")


@pytest.mark.slow
@pytest.mark.parametrize(
    "task_flags", [[], pytest.param(["--task", "walker-walk"], marks=pytest.mark.extended)], ids=["default", "walker"]
)
def test_demo_writes_videos_curve_gif_and_model(task_flags, in_tmp, capsys, monkeypatch):
    monkeypatch.setattr("claifo_sb3.experiments.evaluation.FINAL_EPISODES", 1)
    monkeypatch.setattr("claifo_sb3.experiments.demo._EVALUATION_EPISODES", 1)
    main(["demo", "--steps", "1040", "--episodes", "1", *task_flags])
    assert "true return" in capsys.readouterr().out
    gif = Image.open("demo/expert-and-agent.gif")
    assert gif.size == (256, 128) and gif.n_frames > 50 and Image.open("demo/curve.png").width > 300
    assert CLAIfO.load("demo/model.zip").alignment.accepted
    assert json.loads((in_tmp / "demo/result.json").read_text())["finished"]
    with pytest.raises(SystemExit, match="already exists"):
        main(["demo"])


@pytest.mark.parametrize("command", COMMANDS)
def test_command_help_exits_with_usage(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([command, "--help"])
    assert stopped.value.code == 0 and f"claifo {command}" in capsys.readouterr().out
