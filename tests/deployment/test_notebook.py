"""The whole workflow, from a LeRobot dataset to an exported policy."""

import re

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT


@pytest.mark.slow
@pytest.mark.learning
def test_lerobot_notebook_at_full_budget_solves_task_from_raw_frames(tmp_path):
    notebook = nbformat.read(ROOT / "examples/lerobot_to_robot.ipynb", 4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    text = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    success_rate, mean_return = map(float, re.search(r"Success rate: (\S+), mean return: (\S+)", text).groups())
    assert success_rate >= 0.9 and mean_return > 28  # the expert's return is 35, and a random policy's about 1
    assert "OK" in text and "PROBLEM" not in text
