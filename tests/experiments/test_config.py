from importlib import resources
from pathlib import Path

import pytest
import yaml
from rl_zoo3 import ALGOS

from claifo_sb3.cli import main
from claifo_sb3.experiments.config import BUILTIN_ALGORITHM_NAMES, build_config, get_builtin_algorithms, load_config

pytestmark = pytest.mark.usefixtures("in_tmp")


def write_entry(lines):
    Path("a.yml").write_text(f"claifo/dot-reach-v0:\n  n_timesteps: 100\n  {lines}\n")
    return "a.yml"


def test_builtin_algorithm_names_match_classes():
    assert tuple(get_builtin_algorithms()) == BUILTIN_ALGORITHM_NAMES


@pytest.mark.slow
def test_build_config_accepts_every_entry_of_rl_zoo():
    for algo in set(ALGOS) - set(BUILTIN_ALGORITHM_NAMES):
        entries = yaml.safe_load((resources.files("rl_zoo3") / "hyperparams" / f"{algo}.yml").read_text())
        for env_id, settings in entries.items():
            assert build_config(algo, env_id, algo, settings).hyperparameters["n_timesteps"] == settings["n_timesteps"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_config_reads_encodings_and_crlf(encoding):
    Path("a.yml").write_bytes("# für\r\nx:\r\n  n_timesteps: 100\r\n".encode(encoding))
    assert load_config("a.yml").hyperparameters["n_timesteps"] == 100


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("learning_rate: 4e-4", 0.0004),
        ("buffer_size: 1e5", 100_000),
        ("buffer_size: !!float 5e4", 50_000),
        ("buffer_size: 50000.0", 50_000),
        ("buffer_size: 010000", 10_000),
        ("buffer_size: 09_000", 9000),
        ("env_kwargs: {max_episode_steps: 1e1, gravity: 10.0}", {"max_episode_steps": 10, "gravity": 10.0}),
        ("expert_videos: 2024", "2024"),
        ("expert_videos: [1.10, 2024-01-05, 007]", ["1.10", "2024-01-05", "007"]),
        ("expert_videos: {path: 010, source_fps: 30}", {"path": "010", "source_fps": 30}),
        ("normalize: dict(norm_obs=False)", {"norm_obs": False}),
        ("normalize: \"{'norm_obs': False}\"", {"norm_obs": False}),
    ],
)
def test_load_config_value_has_intended_type(line, expected):
    assert repr(load_config(write_entry(line)).hyperparameters[line.partition(":")[0]]) == repr(expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("learning_rat: 0.1", "Did you mean 'learning_rate'"),
        ("policy_kwargs: {netarch: [8]}", "Did you mean 'net_arch'"),
        ("policy_kwargs: [8]", "policy_kwargs must be a mapping"),
        ("policy_kwargs: dict(net_arch=[8]", "policy_kwargs.*SyntaxError"),
        ("expert_videos: {apearance: full}", "Did you mean 'appearance'"),
        ("expert_videos: {paths: videos}", "Did you mean 'path'"),
        ("expert_videos: {episodes: ten}", "episodes must be"),
        ("expert_videos: {seconds: 2s}", "description of the videos"),
        ("env_kwargs: {apearance: full}", "Did you mean 'appearance'"),
        ("env_kwargs: {size:24}", "Put a space after the colon"),
        ("env_kwargs: {max_episode_steps: ten}", "max_episode_steps"),
        ("eval_env_kwargs: dark", "eval_env_kwargs must be a mapping"),
        ("preset: PAPR", "Did you mean 'PAPER'"),
        ("algo: clafio", "Did you mean 'claifo'"),
        ("algo: missing_module:Mine", "cannot be imported"),
        ("algo: pathlib:Path", "must name a subclass"),
        ("algo: [sac]", "algo must be a name"),
        ("algo: sac", "sac needs a policy"),
        ("algo: sac\n  expert_videos: videos", "Unknown key 'expert_videos'"),
        ("gamma: 0,9", "gamma must be"),
        ("batch_size: 1:30", "batch_size must be"),
        ("gamma: 0.9\n  gamma: 0.8", "'gamma' is given twice"),
        ("augmentation:", "'augmentation' has no value"),
        ("seed: 3", "pass --seed"),
        ("n_envs: 0", "n_envs must be a positive integer"),
        ("n_envs: yes", "n_envs must be a positive integer"),
        ("noise_std: 0.1", "noise_type and noise_std must be given together"),
        ("noise_std: 0.1\n  noise_type: gaussian", "Set noise_type to normal"),
        ("normalize: {norm_ob: false}", "Did you mean 'norm_obs'"),
        ("normalize: {norm_obs_keys: [pixels]}", "must be among the env's sensor keys"),
        ("env_wrapper: gymnasium.wrappers.Missing", "wrapper.*Missing"),
        ("select_by: video_score", "needs expert_videos"),
        ("\tgamma: 0.9", "not valid YAML.*line 3"),
    ],
)
def test_train_invalid_setting_gives_one_line_error(lines, message):
    with pytest.raises(SystemExit, match=message) as error:
        main(["train", write_entry(lines)])
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hyperparams", "augmentation:none"], "Quote a string twice"),
        (["--env-kwargs", "appearance:dark"], "Quote a string twice"),
        (["--trained-agent", "missing.zip"], "must be an existing .zip file"),
        (["--trial-id", "0"], "needs --storage"),
    ],
)
def test_train_invalid_flag_gives_error(flags, message):
    with pytest.raises(SystemExit, match=message):
        main(["train", "dot", *flags])
