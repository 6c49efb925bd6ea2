"""Checks the docs against the code, and runs their samples, the examples and the notebooks with small budgets."""

import copy
import doctest
import hashlib
import importlib
import pickle
import pkgutil
import re
import runpy
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from support import ROOT

import claifo_sb3
from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.alignment import AlignmentConfig, probe
from claifo_sb3.cli import main
from claifo_sb3.experiments import evaluation, sweep
from claifo_sb3.experts import recording, training
from claifo_sb3.imitation import reward_learner
from claifo_sb3.learner import losses
from claifo_sb3.serialization import schema

# docs/index.md and docs/CONTRIBUTING.md only include the top-level pages in the site.
MANUAL_PAGES = sorted(page for page in (ROOT / "docs").glob("*.md") if page.stem not in ("index", "CONTRIBUTING"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL_PAGES]
# tests/deployment runs lerobot_to_robot.ipynb at its full budget.
NOTEBOOKS = sorted(path for path in (ROOT / "examples").glob("*.ipynb") if path.stem != "lerobot_to_robot")
# Training needs some alignment, not a good one. Samples that call align_appearance get brief_alignment's.
SMALL_ALIGNMENT = {
    "steps_per_round": 20,
    "matching_rounds": 4,
    "initial_frame_rounds": 1,
    "rounds_without_columns": 2,
    "illumination_rounds": 2,
    "background_rounds": 2,
}
PROBE_RESETS = 24
CALLBACK_STEPS = 520  # DiscriminatorCallback's first update is at step 500


def read_page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def find_samples(page):
    return re.findall(r"^```(python|bash|yaml)\n(.*?)^```", read_page(page), re.M | re.S)


def find_anchors(page):
    """GitHub's anchor of each heading."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", read_page(page), flags=re.M | re.S), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def find_doctest_modules():
    paths = [*(ROOT / "claifo_sb3").rglob("*.py"), *(ROOT / "wrappers").rglob("*.py")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths if ">>> " in read_page(path)]
    return [f"claifo_sb3.{name.removeprefix('claifo_sb3.').removesuffix('.__init__')}" for name in names]


@pytest.fixture(scope="module")
def fit_alignment_cached():
    """Many samples train on the same videos, and the fit is most of a short run's time."""
    fit_alignment, alignments = reward_learner.fit_alignment, {}

    def fit_once(*args):
        key = hashlib.sha256(pickle.dumps(args)).digest()
        if key not in alignments:
            alignments[key] = fit_alignment(*args, config=AlignmentConfig(**SMALL_ALIGNMENT))
        return copy.deepcopy(alignments[key])

    return fit_once


@pytest.fixture
def small_budgets(in_tmp, brief_alignment, fit_alignment_cached, monkeypatch):
    learn_off_policy, learn_on_policy = OffPolicyAlgorithm.learn, OnPolicyAlgorithm.learn
    record_episodes, train_expert = recording.record_episodes, training.train_expert

    def learn_off_policy_briefly(model, total_timesteps, *args, **kwargs):
        steps = 60 if isinstance(model, PixelOffPolicyAlgorithm) else CALLBACK_STEPS
        model.learning_starts = steps - 20
        return learn_off_policy(model, min(total_timesteps, steps), *args, **kwargs)

    def learn_on_policy_briefly(model, total_timesteps, *args, **kwargs):
        return learn_on_policy(model, min(total_timesteps, CALLBACK_STEPS), *args, **kwargs)

    def run_jobs_serially(jobs, *_):  # Ray has its own tests
        for job in jobs[:2]:
            sweep.run_sweep_job(job, ".")

    monkeypatch.setattr(OffPolicyAlgorithm, "learn", learn_off_policy_briefly)
    monkeypatch.setattr(OnPolicyAlgorithm, "learn", learn_on_policy_briefly)
    monkeypatch.setattr(
        recording, "record_episodes", lambda task, episodes, *a, **k: record_episodes(task, min(episodes, 2), *a, **k)
    )
    monkeypatch.setattr(
        training, "train_expert", lambda task, steps, *args, **kwargs: train_expert(task, 100, *args, **kwargs)
    )
    monkeypatch.setattr(reward_learner, "fit_alignment", fit_alignment_cached)
    monkeypatch.setattr(probe, "PROBE_RESETS", PROBE_RESETS)
    monkeypatch.syspath_prepend(in_tmp)
    monkeypatch.setattr(evaluation, "FINAL_EPISODES", 1)
    monkeypatch.setattr(sweep, "run_sweep", run_jobs_serially)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if find_samples(page)], ids=lambda page: page.name)
def test_page_samples_run_in_order(page, small_budgets):
    namespace = {}
    for language, code in find_samples(page):
        if language == "yaml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif module_header := re.match(r"# (\w+\.py)\n", code):
            with open(module_header[1], "a", encoding="utf-8") as module:
                module.write(code)
            importlib.invalidate_caches()
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for command in re.findall(r"^claifo (.*)", code, re.M):
                main(shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in find_anchors(path), f"{target}#{anchor}"


def test_readme_links_every_page():
    assert {page.name for page in MANUAL_PAGES} == set(re.findall(r"\(docs/([\w-]+\.md)", read_page("README.md")))


@pytest.mark.slow
def test_dotted_names_resolve():
    names = {name for page in PAGES for name in re.findall(r"`(claifo_sb3(?:\.\w+)+)", read_page(page))}
    assert names
    for name in names:
        pkgutil.resolve_name(name)


def test_equation_tables_name_functions_of_losses():
    section = read_page("docs/algorithm.md").partition("## Equations")[2].partition("\n## ")[0]
    expressions = re.findall(r"\| `([^`]+)` \|", section)
    assert len(expressions) == section.count("\n| ") - 4  # one in each row of the two tables
    for expression in expressions:
        assert callable(eval(expression, vars(losses)))


def test_file_formats_page_lists_every_schema_key():
    keys = {*schema.MODEL_STATE_KEYS, *schema.REWARD_LEARNER_KEYS, *schema.RUN_KEYS, *schema.REWARD_MODEL_KEYS}
    assert keys <= set(re.findall(r"`(\w+)`", read_page("docs/file-formats.md")))


def test_api_reference_lists_every_export():
    documented = set(re.findall(r"^\.\. auto\w+:: (?:\S+\.)?(\w+)$", read_page("docs/api.rst"), re.M))
    assert set(claifo_sb3.__all__) <= documented


@pytest.mark.slow
def test_generated_tables_are_current():
    fill_tables = runpy.run_path(str(ROOT / "benchmarks/docs_tables.py"))["fill_tables"]
    for page in PAGES:
        assert fill_tables(page) == read_page(page), "run benchmarks/docs_tables.py"


def test_docstring_examples_pass():
    results = [doctest.testmod(importlib.import_module(name)) for name in find_doctest_modules()]
    assert results
    assert all(result.attempted and not result.failed for result in results)


@pytest.mark.slow
def test_quick_start_script_runs(small_budgets, capsys):
    runpy.run_path(str(ROOT / "examples/quick_start.py"))
    assert "Agent:" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook_runs_in_kernel(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert notebook.cells[1].source.startswith("STEPS")
    notebook.cells[1].source = "STEPS, EPISODES = 1020, 2"
    notebook.cells[1].source += (
        "\nfrom unittest import mock\nfrom claifo_sb3.alignment import AlignmentConfig, fitting, probe"
        f"\nmock.patch.object(fitting, 'DEFAULT_CONFIG', AlignmentConfig(**{SMALL_ALIGNMENT})).start()"
        f"\nmock.patch.object(probe, 'PROBE_RESETS', {PROBE_RESETS}).start()"
    )
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/gif" in data.get("text/html", "") for data in outputs)
    assert any("image/png" in data for data in outputs)
    assert sum("application/vnd.jupyter.widget-view+json" in data for data in outputs) == 1  # one progress bar
