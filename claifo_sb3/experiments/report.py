"""Groups stored results by experiment, and writes tables and learning curves."""

import csv
import json
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from claifo_sb3.common.files import read_record
from claifo_sb3.experiments.run_directory import (
    RESULT_FILENAME,
    ZOO_ARGUMENTS_FILENAME,
    ZOO_CONFIG_FILENAME,
    RunDirectory,
)

Result = dict[str, Any]
Row = dict[str, Any]

_REQUIRED_KEYS = {"name", "env", "algo", "seed", "finished", "evaluations"}
#: With ``settings``, the result fields that must be equal among the seeds of one experiment.
_IDENTITY_KEYS = ("env", "algo", "video_files", "continued_from", "source_hash", "earlier_inputs")
_MAX_LABEL_KEYS = 4


def find_results(sources: Sequence[str | Path]) -> list[Path]:
    """Return the ``result.json`` and ``*.result.json`` files in or below ``sources``."""
    paths: list[Path] = []
    for source in map(Path, sources):
        matches = [source] if source.is_file() else sorted(source.rglob(f"*{RESULT_FILENAME}"))
        if not matches:
            raise FileNotFoundError(
                f"Found no {RESULT_FILENAME} under {source}. Pass a directory of `claifo train` or `claifo sweep` runs."
            )
        paths += [path.resolve() for path in matches if not path.name.startswith(".")]
    return list(dict.fromkeys(paths))


def _read_zoo_settings(directory: RunDirectory) -> dict[str, Any]:
    """Recover the settings of a run whose result does not hold them, from the files that RL Zoo wrote."""
    if not directory.command_path.is_file() or not (directory.zoo_directory / ZOO_CONFIG_FILENAME).is_file():
        return {}
    arguments = directory.read_zoo_file(ZOO_ARGUMENTS_FILENAME)
    return directory.read_zoo_file(ZOO_CONFIG_FILENAME) | {
        "eval_env_kwargs": directory.config.eval_env_kwargs | (arguments["eval_env_kwargs"] or {}),
        "env_kwargs": arguments["env_kwargs"],
        **({"trained_agent": arguments["trained_agent"]} if arguments["trained_agent"] else {}),
        **({"n_timesteps": arguments["n_timesteps"]} if arguments["n_timesteps"] > 0 else {}),
    }


def _flatten_mapping(mapping: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        flat |= _flatten_mapping(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _identify_experiment(result: Result, path: Path) -> dict[str, Any]:
    """Return the values that distinguish this result's experiment from others of the same name."""
    identity = dict(result.get("settings") or _read_zoo_settings(RunDirectory(path.parent)))
    if not identity and result["finished"]:
        identity["steps"] = result["final"]["step"]
    identity |= {key: result[key] for key in _IDENTITY_KEYS if key in result}
    if result.get("expert_return") is not None:  # differs if the expert or the simulator changed
        identity["expert_return"] = float(f"{result['expert_return']:.3g}")
    return json.loads(json.dumps(_flatten_mapping(identity), default=str))


def _group_by_experiment(runs: list[tuple[Result, dict[str, Any]]]) -> list[tuple[dict[str, Any], list[Result]]]:
    groups: list[tuple[dict[str, Any], list[Result]]] = []
    for result, identity in sorted(runs, key=lambda run: (not run[0]["finished"], run[0]["seed"])):
        for group_identity, results in groups:
            # An unfinished result without settings does not know its length. It is listed, but never averaged.
            known = {key: value for key, value in group_identity.items() if result["finished"] or key != "steps"}
            # A second run of one seed is not another sample of the experiment.
            if identity == known and all(other["seed"] != result["seed"] for other in results):
                results.append(result)
                break
        else:
            groups.append((identity, [result]))
    return groups


def _list_differing_keys(identities: list[dict[str, Any]]) -> list[str]:
    """Return the keys with conflicting values, followed by the keys that only some identities have."""
    keys = dict.fromkeys(key for identity in identities for key in identity)
    conflicting_keys = [key for key in keys if len({str(other[key]) for other in identities if key in other}) > 1]
    return list(
        dict.fromkeys([*conflicting_keys, *(key for key in keys if any(key not in other for other in identities))])
    )


def load_results(sources: Sequence[str | Path]) -> dict[str, list[Result]]:
    """Return the results of each experiment, in order of seed.

    The key is the configuration's name. If several experiments share a name, it also lists how they differ.
    """
    runs_by_name: dict[str, list[tuple[Result, dict[str, Any]]]] = {}
    for path in find_results(sources):
        result = read_record(path)
        if missing_keys := (_REQUIRED_KEYS | ({"final"} if result.get("finished") else set())) - set(result):
            raise ValueError(f"{path} is an incomplete result: it lacks {', '.join(sorted(missing_keys))}.")
        runs_by_name.setdefault(result["name"], []).append((result, _identify_experiment(result, path)))
    experiments: dict[str, list[Result]] = {}
    for name, runs in sorted(runs_by_name.items()):
        groups = _group_by_experiment(runs)
        differing_keys = _list_differing_keys([identity for identity, _ in groups])
        for index, (identity, results) in enumerate(groups, 1):
            details = [f"{key}={identity[key]}" for key in differing_keys if key in identity][:_MAX_LABEL_KEYS]
            label = f"{name} ({', '.join(details)})" if details else name
            if label in experiments:
                label = f"{label} [{index}]"
            experiments[label] = sorted(results, key=lambda result: result["seed"])
    return experiments


def compute_interquartile_mean(scores: Sequence[float], resample_count: int = 5000) -> tuple[float, float, float]:
    """Return the interquartile mean of at least two scores, and its 95% percentile bootstrap interval."""

    def compute_statistic(sample: Any, axis: int = -1) -> Any:
        return stats.trim_mean(sample, 0.25, axis=axis)

    interval = stats.bootstrap(
        (scores,), compute_statistic, n_resamples=resample_count, method="percentile", rng=0
    ).confidence_interval
    return float(compute_statistic(scores)), float(interval.low), float(interval.high)


def get_curve(result: Result) -> list[dict[str, Any]]:
    """Return a run's evaluation entries, ending with the final one."""
    if not (final := result.get("final")):
        return list(result["evaluations"])
    return [*(entry for entry in result["evaluations"] if entry["step"] < final["step"]), final]


def compute_normalized_score(result: Result) -> float | None:
    """Return the final success rate over the expert's, or else ``(agent - random) / (expert - random)`` of returns.

    It is None if the run is unfinished, lacks those values, or has an expert that is no better than random.
    """
    final = result.get("final") or {}
    if "success" in final and result.get("expert_success"):
        return final["success"] / result["expert_success"]
    expert_return, random_return = result.get("expert_return"), result.get("random_return")
    if not final or expert_return is None or random_return is None or expert_return <= random_return:
        return None
    return (final["return"] - random_return) / (expert_return - random_return)


def build_seed_rows(groups: dict[str, list[Result]]) -> list[Row]:
    rows = []
    for name, results in groups.items():
        for result in results:
            entry, expert_return = (get_curve(result) or [{}])[-1], result.get("expert_return") or 0
            rows.append(
                {
                    "run": name,
                    "seed": result["seed"],
                    "finished": "yes" if result["finished"] else "no",
                    "steps": entry.get("step"),
                    "return": entry.get("return"),
                    "% of expert": 100 * entry["return"] / expert_return if entry and expert_return > 0 else None,
                    "success": entry.get("success"),
                    "normalized score": compute_normalized_score(result),
                    "video score": entry.get("video_score"),
                    "minutes": entry["seconds"] / 60 if entry else None,
                    "CPU minutes": entry["cpu_seconds"] / 60 if entry else None,
                }
            )
    return rows


def build_summary_rows(groups: dict[str, list[Result]]) -> list[Row]:
    rows = []
    for name, results in groups.items():
        finished = [result for result in results if result["finished"]]
        returns = [result["final"]["return"] for result in finished]
        scores: list[Any] = [compute_normalized_score(result) for result in finished]
        row: Row = {"run": name, "seeds": len(finished), "unfinished": len(results) - len(finished) or None}
        row |= dict.fromkeys(("mean", "std", "IQM", "95% low", "95% high"))
        if len(returns) == 1:
            row["mean"] = row["IQM"] = float(returns[0])
        elif returns:
            row["mean"], row["std"] = float(np.mean(returns)), float(np.std(returns, ddof=1))
            row["IQM"], row["95% low"], row["95% high"] = compute_interquartile_mean(returns)
        row["expert"] = results[0].get("expert_return")
        row["normalized score"] = float(np.mean(scores)) if scores and None not in scores else None
        rows.append(row)
    return rows


def build_correlation_rows(groups: dict[str, list[Result]]) -> list[Row]:
    """Return, for each env, the rank correlation between video score and return over all evaluations."""
    pairs_by_env: dict[str, list[tuple[float, float]]] = {}
    for result in (result for results in groups.values() for result in results):
        pairs = [(entry["video_score"], entry["return"]) for entry in get_curve(result) if "video_score" in entry]
        pairs_by_env.setdefault(result["env"], []).extend(pairs)
    return [
        {"env": env, "evaluations": len(pairs), "Spearman": float(stats.spearmanr(pairs).statistic)}
        for env, pairs in pairs_by_env.items()
        if len(pairs) > 2 and np.ptp(pairs, axis=0).all()
    ]


def _list_nonempty_columns(rows: list[Row]) -> list[str]:
    columns = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    return [column for column in columns if any(row.get(column) is not None for row in rows)]


def format_markdown_table(rows: list[Row]) -> str:
    def format_cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.0f}" if abs(value) >= 50 else f"{value:.1f}" if abs(value) >= 2 else f"{value:.2f}"
        return "" if value is None else re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", " ".join(str(value).split()))

    columns = _list_nonempty_columns(rows)
    lines = [columns, ["---"] * len(columns), *([format_cell(row.get(key)) for key in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_csv(path: Path, rows: list[Row]) -> None:
    def escape_formula(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _list_nonempty_columns(rows), extrasaction="ignore")
        writer.writeheader()
        writer.writerows({key: escape_formula(value) for key, value in row.items()} for row in rows)


def plot_curves(groups: dict[str, list[Result]]) -> Figure:
    """Plot one panel for each group, with a line for each run and a dashed line at the expert's return."""
    column_count = min(len(groups), 3)
    row_count = -(-len(groups) // column_count)
    figure = Figure((max(3.6 * column_count, 5), 2.7 * row_count), layout="constrained")
    for index, (name, results) in enumerate(groups.items()):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        has_several_names = len({result["name"] for result in results}) > 1
        for result in results:
            steps, returns = ([entry[key] for entry in get_curve(result)] for key in ("step", "return"))
            label = (f"{result['name']}, " if has_several_names else "") + f"seed {result['seed']}"
            axes.plot(np.divide(steps, 1000), returns, marker=".", label=label)
        if (expert_return := results[0].get("expert_return")) is not None:
            axes.axhline(expert_return, color="gray", linestyle="--", label="expert")
            axes.autoscale(axis="y")  # otherwise a line just above the curves coincides with the border
        axes.set_title(textwrap.fill(name, 45), parse_math=False, fontsize=10)
        axes.set(xlabel="agent steps (thousands)", ylabel="true return")
        axes.legend(fontsize=7)
    return figure


def write_report(groups: dict[str, list[Result]], output_directory: Path) -> str:
    """Write ``report.md``, the CSV files and the learning curves, and return the tables as Markdown."""
    output_directory.mkdir(parents=True, exist_ok=True)
    summary_rows, seed_rows = build_summary_rows(groups), build_seed_rows(groups)
    curve_rows = [
        {"run": name, "seed": result["seed"]}
        | {key: value for key, value in entry.items() if not isinstance(value, list)}
        for name, results in groups.items()
        for result in results
        for entry in get_curve(result)
    ]
    for name, rows in (("summary", summary_rows), ("seeds", seed_rows), ("curves", curve_rows)):
        write_csv(output_directory / f"{name}.csv", rows)
    plot_curves(groups).savefig(output_directory / "curves.png", dpi=110)
    tables = {
        "Final returns": summary_rows,
        "Every seed": seed_rows,
        "Video score against return": build_correlation_rows(groups),
    }
    text = "\n".join(f"## {title}\n\n{format_markdown_table(rows)}" for title, rows in tables.items() if rows)
    (output_directory / "report.md").write_text(f"{text}\n![Learning curves](curves.png)\n", encoding="utf-8")
    return text
