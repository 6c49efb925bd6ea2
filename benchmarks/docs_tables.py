"""Updates the docs' tables and curves from the stored results: python benchmarks/docs_tables.py"""

import inspect
import math
import re
import statistics
from pathlib import Path

import claifo_sb3
from claifo_sb3.common.hyperparameters import get_declarations
from claifo_sb3.experiments import report

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
type Groups = dict[str, list[report.Result]]

CASES = {
    "walker-full": "Walker, Full",
    "walker-light": "Walker, Light",
    "walker-body": "Walker, only the body recolored",
    "walker-background": "Walker, only the sky recolored",
    "walker-one-video": "Walker, Full, one video",
    "walker-moved-camera": "Walker, striped floor and a camera moved by 10°",
    "finger-full": "Finger-spin, Full",
    "cartpole-full": "Cartpole-swingup, Full",
}
# The result files of format version 3 do not record the hardware. These are the runs of CASES without bfloat16.
FLOAT32_SEEDS = {
    "walker-full": [35],
    "walker-light": [35],
    "walker-one-video": [33, 34],
    "walker-moved-camera": [33],
    "cartpole-full": [32, 33],
}
ADROIT_GPU_RUNS = [("adroit/pen-light", 32)]

# With the paper's Table II, at 1M frames under Light and 2M under Full.
METHODS = {
    "defaults": ("The base configuration", None, None),
    "paper-claifo": ("C-LAIfO with the paper's augmentation", "895 ± 37", "509 ± 235"),
    "laifo": ("LAIfO with augmentation", "65 ± 63", "206 ± 210"),
    "patchail": ("PatchAIL with augmentation", "18 ± 6", "122 ± 67"),
    "disentangail": ("DisentanGAIL", "28 ± 9", "31 ± 13"),
}
COMPARISON_STEPS = 60_000
# With the paper's Table I, under its easier Light mismatch at 1M frames.
ABLATIONS = {
    "byol": ("BYOL in place of InfoNCE", "707 ± 337"),
    "no-contrastive": ("No contrastive loss", None),
    "no-critic-gradient": ("No critic gradient into the encoder", "49 ± 9"),
    "generic-augmentation": ("Generic augmentation", "97 ± 53"),
    "no-augmentation": ("No augmentation", "113 ± 25"),
    "augmented-discriminator": ("Brightness augmentation, in the discriminator too", None),
    "no-alignment": ("No alignment", None),
    "no-auxiliary-loss": ("No inverse dynamics loss", None),
    "no-flow": ("No optical flow", None),
    "no-policy-flow": ("Flow for the discriminator alone", None),
    "adam-encoder": ("Adam for the encoder", None),
}
# The paper's Table III, at 4M steps: the returns of C-LAIfO and of its expert.
ADROIT_PUBLISHED = {
    "door": {"light": "165 of 170", "color": "160 of 170"},
    "hammer": {"light": "183 of 184", "color": "178 of 184"},
    "pen": {"light": "64 of 73", "color": "62 of 73"},
    "relocate": {},
}
ADROIT_VARIANTS = {"light": "Light", "color": "Color", "drqv2": "Light, no videos"}


def load_runs(directory: str = "runs") -> Groups:
    """``default-runs`` holds the runs of the defaults, and ``runs`` those of the base configuration."""
    return report.load_results([RESULTS / directory])


def select_cases(groups: Groups) -> Groups:
    return {name: groups[name] for name in CASES if name in groups}


def build_summary_rows(groups: Groups) -> list[report.Row]:
    rows = []
    for name, results in select_cases(groups).items():
        returns = [result["final"]["return"] for result in results]
        rows.append(
            {
                "case": CASES[name],
                "seeds": len(results),
                "mean return": statistics.fmean(returns),
                "standard deviation": statistics.stdev(returns) if len(returns) > 1 else None,
                "% of expert": 100 * statistics.fmean(returns) / results[0]["expert_return"],
                "CPU minutes": statistics.median(result["final"]["cpu_seconds"] for result in results) / 60,
            }
        )
    return rows


def build_seed_rows(groups: Groups) -> list[report.Row]:
    columns = ("run", "seed", "steps", "return", "% of expert", "video score", "CPU minutes")
    return [
        {column: row[column] for column in columns}
        | {"precision": "float32" if row["seed"] in FLOAT32_SEEDS.get(row["run"], []) else "bfloat16"}
        for row in report.build_seed_rows(select_cases(groups))
    ]


def build_time_to_score_rows(groups: Groups) -> list[report.Row]:
    """For each run of Full, its first evaluation at 90% of the expert, and its last within ten minutes."""
    rows = []
    for result in groups["walker-full"]:
        points, expert_return = report.get_curve(result), result["expert_return"]
        never = {"seconds": math.inf, "step": None}
        reached = next((point for point in points if point["return"] >= 0.9 * expert_return), never)
        at_ten_minutes = [point for point in points if point["seconds"] <= 600][-1]
        rows.append(
            {"seed": result["seed"], "minutes to 90%": reached["seconds"] / 60, "steps to 90%": reached["step"]}
            | {"% of expert at ten minutes": 100 * at_ten_minutes["return"] / expert_return}
            | {"ms a step": 1000 * points[-1]["seconds"] / points[-1]["step"]}
        )
    median = {"seed": "median", "minutes to 90%": statistics.median(row["minutes to 90%"] for row in rows)}
    return [{key: "not reached" if v == math.inf else v for key, v in row.items()} for row in (*rows, median)]


def select_comparison(groups: Groups) -> Groups:
    """The comparison's runs. Those of the base configuration are the full-length runs, truncated to its budget."""
    selected = {}
    for mismatch in ("light", "full"):
        selected[f"compare/{mismatch}-defaults"] = [
            run | {"final": None, "evaluations": [at for at in run["evaluations"] if at["step"] <= COMPARISON_STEPS]}
            for run in groups[f"walker-{mismatch}"]
        ]
        selected |= {name: groups[name] for method in METHODS if (name := f"compare/{mismatch}-{method}") in groups}
    return selected


def format_last_returns(results: list[report.Result]) -> str:
    return ", ".join(f"{report.get_curve(result)[-1]['return']:.0f}" for result in results) or "not run"


def build_comparison_rows(groups: Groups) -> list[report.Row]:
    rows, runs = [], select_comparison(groups)
    for method, (description, *published) in METHODS.items():
        row: report.Row = {"method": description}
        for mismatch, figure in zip(("Light", "Full"), published, strict=True):
            results = runs.get(f"compare/{mismatch.lower()}-{method}", [])
            row |= {mismatch: format_last_returns(results), f"{mismatch}, the paper": figure}
        rows.append(row)
    return rows


def select_ablations(groups: Groups) -> Groups:
    defaults = {"compare/light-defaults": select_comparison(groups)["compare/light-defaults"]}
    return defaults | {name: groups[name] for key in ABLATIONS if (name := f"ablations/{key}") in groups}


def build_ablation_rows(groups: Groups) -> list[report.Row]:
    runs = select_ablations(groups)
    cases = {"compare/light-defaults": ("None", "808 ± 269")} | {f"ablations/{k}": v for k, v in ABLATIONS.items()}
    return [
        {"change": change, "configuration": name}
        | {"return": format_last_returns(runs.get(name, [])), "the paper": published}
        for name, (change, published) in cases.items()
    ]


def list_adroit_runs(groups: Groups) -> list[tuple[str, str, report.Result]]:
    """The task, variant and result of each run, with each task's control last."""
    return [
        (task, variant, run)
        for task in ADROIT_PUBLISHED
        for variant in ADROIT_VARIANTS
        for run in groups.get(f"adroit/{task}-{variant}", [])
    ]


def select_adroit(groups: Groups) -> Groups:
    """One group for each task, so that its mismatches and its control share a panel."""
    tasks: Groups = {}
    for task, variant, run in list_adroit_runs(groups):
        tasks.setdefault(task.title(), []).append(run | {"name": ADROIT_VARIANTS[variant]})
    return tasks


def build_adroit_rows(groups: Groups) -> list[report.Row]:
    return [
        {
            "case": f"{task.title()}, {ADROIT_VARIANTS[variant]}",
            "seed": run["seed"],
            "episodes": len(run["final"]["returns"]),
            "success": run["final"]["success"],
            "return": run["final"]["return"],
            "expert's return": run["expert_return"],
            "the paper": ADROIT_PUBLISHED[task].get(variant),
            "CPU minutes": run["final"]["cpu_seconds"] / 60,
            "device": "H200" if (run["name"], run["seed"]) in ADROIT_GPU_RUNS else "CPU, float32",
        }
        for task, variant, run in list_adroit_runs(groups)
    ]


def build_held_out_rows(groups: Groups) -> list[report.Row]:
    rows: list[report.Row] = []
    for run in (run for results in groups.values() for run in results if run["name"].startswith("suite/held-out/")):
        measure = "success" if "success" in run["final"] else "return"
        rows.append(
            {"task": Path(run["name"]).name, "measure": measure, "agent": run["final"][measure]}
            | {"expert": run[f"expert_{measure}"], "score": report.compute_normalized_score(run)}
            | {"CPU minutes": run["final"]["cpu_seconds"] / 60}
        )
    return [*rows, {"task": "mean", "score": statistics.fmean(row["score"] for row in rows)}]


def build_walker_curve_rows(groups: Groups) -> list[report.Row]:
    """The defaults' returns under Full, beside the range of the base configuration's at the same steps."""
    (run,) = groups["walker-full"]
    base_curves = [{at["step"]: at["return"] for at in report.get_curve(each)} for each in load_runs()["walker-full"]]
    rows = []
    for point in (at for at in report.get_curve(run) if not at["step"] % 20_000):
        returns = [curve[point["step"]] for curve in base_curves]
        rows.append(
            {"steps": point["step"], "return": point["return"], "CPU minutes": point["cpu_seconds"] / 60}
            | {"base configuration, six seeds": f"{min(returns):.0f} to {max(returns):.0f}"}
        )
    return rows


def format_parameter_table() -> str:
    """``CLAIfO``'s hyperparameters, with their descriptions converted from reStructuredText to Markdown."""
    parameters = inspect.signature(claifo_sb3.CLAIfO).parameters
    lines = ["| Parameter | Default | Description |", "| --- | --- | --- |"]
    for name, declaration in sorted(get_declarations(claifo_sb3.CLAIfO).items()):
        description = re.sub(r":\w+:`(~[\w.]+\.)?", "`", declaration["description"]).replace("``", "`")
        lines.append(f"| `{name}` | `{parameters[name].default!r}` | {description} |")
    return "\n".join(lines) + "\n"


ROW_BUILDERS = {
    "dm-control": build_summary_rows,
    "seeds": build_seed_rows,
    "time-to-score": build_time_to_score_rows,
    "comparison": build_comparison_rows,
    "ablations": build_ablation_rows,
    "adroit": build_adroit_rows,
    "video-score": lambda groups: report.build_correlation_rows(select_cases(groups)),
}
DEFAULT_ROW_BUILDERS = {"held-out": build_held_out_rows, "walker-curve": build_walker_curve_rows}
CURVES = {
    "curves": select_cases,
    "comparison": select_comparison,
    "ablations": select_ablations,
    "adroit": select_adroit,
}


def format_table(name: str) -> str:
    """The table that is built from the code or the runs, or else the one that another benchmark wrote."""
    if name == "parameters":
        return format_parameter_table()
    if name in ROW_BUILDERS:
        return report.format_markdown_table(ROW_BUILDERS[name](load_runs()))
    if name in DEFAULT_ROW_BUILDERS:
        return report.format_markdown_table(DEFAULT_ROW_BUILDERS[name](load_runs("default-runs")))
    return (RESULTS / f"{name}.md").read_text(encoding="utf-8")


def fill_tables(page: Path) -> str:
    """The page's text, with the current table between each ``<!-- table: NAME -->`` and ``<!-- end -->``."""
    pattern = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.S)
    return pattern.sub(lambda match: f"{match[1]}{format_table(match[2])}{match[3]}", page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        path.write_text(fill_tables(path), encoding="utf-8")
    for name, select in CURVES.items():
        report.plot_curves(select(load_runs())).savefig(ROOT / f"docs/images/{name}.png", dpi=100)
