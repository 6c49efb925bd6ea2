import csv
import itertools
from pathlib import Path

import pytest
import yaml

from claifo_sb3.cli import main
from claifo_sb3.common.files import write_record
from claifo_sb3.experiments.report import compute_interquartile_mean, compute_normalized_score, load_results

pytestmark = pytest.mark.usefixtures("in_tmp")

_directory_numbers = itertools.count(1000)


def write_result(seed, final_return=5, final_step=20, **fields):
    def make_entry(step, value):
        return {"step": step, "seconds": 60, "cpu_seconds": 30, "return": value, "video_score": value / 1000}

    result = {"name": "a", "algo": "claifo", "env": "e", "seed": seed, "expert_return": 200}
    result |= {"finished": final_return is not None, "evaluations": [make_entry(10, 999)]}
    if final_return is not None:
        result["final"] = make_entry(final_step, final_return)
    directory = Path("runs", str(next(_directory_numbers)))
    write_record(directory / "result.json", result | fields)
    return directory


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def get_seeds_by_label():
    return {label: [result["seed"] for result in results] for label, results in load_results(["runs"]).items()}


def test_interquartile_mean_excludes_outer_quartiles():
    mean, low, high = compute_interquartile_mean([0, 10, 20, 30, 40, 50, 60, 1000])
    assert mean == 35 and 0 <= low < 35 < high < 1000
    assert compute_interquartile_mean([7, 7, 7]) == (7, 7, 7)


def test_report_summarizes_final_scores_and_lists_unfinished_runs():
    for seed, final_return in enumerate([0, 100, 120, 400, None]):
        write_result(seed, final_return, random_return=20)
    main(["report", "runs"])
    (summary,) = read_rows("report/summary.csv")
    expected = {"seeds": 4, "unfinished": 1, "mean": 155, "std": 171.561, "IQM": 110, "normalized score": 0.75}
    assert {key: float(summary[key]) for key in expected} == pytest.approx(expected, abs=1e-3)
    assert [row["% of expert"] for row in read_rows("report/seeds.csv")][:4] == ["0.0", "50.0", "60.0", "200.0"]
    assert len(read_rows("report/curves.csv")) == 9 and "| e | 9 | 1.00 |" in Path("report/report.md").read_text()
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["report", "runs"])


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"final": {"return": -30}, "expert_return": -10, "random_return": -110}, 0.8),
        ({"final": {"return": 0, "success": 0.4}, "expert_success": 0.8, "expert_return": 9, "random_return": 0}, 0.5),
        ({"final": {"return": 3, "success": 0.0}, "expert_success": 0.0, "expert_return": 4, "random_return": 0}, 0.75),
        ({"final": {"return": 3}, "expert_return": 4}, None),
        ({"final": {"return": 3}, "expert_return": 1, "random_return": 1}, None),
        ({"expert_return": 4, "random_return": 0}, None),
    ],
)
def test_normalized_score_uses_success_or_else_return(result, expected):
    assert compute_normalized_score(result) == expected


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        (
            {"settings": {"env_kwargs": {"size": 16}}},
            {"settings": {"env_kwargs": {"size": 24}}},
            "env_kwargs.size=16 env_kwargs.size=24",
        ),
        ({"source_hash": "x"}, {"source_hash": "y"}, "source_hash=x source_hash=y"),
        ({"env": "x"}, {"env": "y"}, "env=x env=y"),
        ({"video_files": {"k": "x"}}, {"video_files": {"k": "y"}}, "video_files.k=x video_files.k=y"),
        ({"final_step": 20}, {"final_step": 40}, "steps=20 steps=40"),
        ({"expert_return": 200.01}, {"expert_return": 300}, "expert_return=200.0 expert_return=300.0"),
    ],
)
def test_load_results_separates_experiments_with_one_name(first, second, labels):
    for seed, fields in enumerate([first, second, first]):
        write_result(seed, **fields)
    first_label, second_label = labels.split()
    assert get_seeds_by_label() == {f"a ({first_label})": [0, 2], f"a ({second_label})": [1]}


def test_load_results_repeated_seed_is_not_averaged():
    for seed in (0, 0, 1):
        write_result(seed)
    assert get_seeds_by_label() == {"a": [0, 1], "a [2]": [0]}


def test_load_results_without_settings_compares_zoo_files():
    config = {"name": "a", "env_id": "e", "algo": "claifo", "select_by": "return", "hyperparameters": {}}
    arguments = {"env_kwargs": {}, "eval_env_kwargs": None, "trained_agent": "", "n_timesteps": -1}
    for seed, gamma in enumerate([0.9, 0.5, 0.9]):
        directory = write_result(seed)
        write_record(directory / "command.json", {"config": config, "seed": seed})
        (directory / "e").mkdir()
        (directory / "e/config.yml").write_text(yaml.safe_dump({"gamma": gamma}))
        (directory / "e/args.yml").write_text(yaml.safe_dump(arguments | {"seed": seed}))
    assert get_seeds_by_label() == {"a (gamma=0.9)": [0, 2], "a (gamma=0.5)": [1]}


def test_report_escapes_run_names():
    name = '=SUM(1,2) | <b>x</b> $\\frac$ [a](b)\n"é"'
    write_result(0, name=name)
    main(["report", "runs"])
    assert {read_rows(f"report/{table}.csv")[0]["run"] for table in ("summary", "seeds", "curves")} == {f"'{name}"}
    text = Path("report/report.md").read_text(encoding="utf-8")
    assert r'| =SUM(1,2) \| \<b\>x\</b\> \$\\frac\$ \[a\](b) "é" |' in text
