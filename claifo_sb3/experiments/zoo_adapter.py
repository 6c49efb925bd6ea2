"""The only module that patches RL Zoo or overrides its private methods.

RL Zoo's ``train`` and ``enjoy`` each define their flags, parse ``sys.argv`` and do their work in one function, so the
functions here replace the module globals that they call.
"""

import argparse
import contextlib
import copy
import functools
import importlib
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from pprint import pprint
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gymnasium as gym
import optuna
import rl_zoo3.enjoy
import rl_zoo3.train
import yaml
from rl_zoo3 import exp_manager, hyperparams_opt
from rl_zoo3.utils import ALGOS, SimpleLinearSchedule, StoreDict, create_test_env, get_callback_list, get_model_path
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, unwrap_vec_normalize

from claifo_sb3.common.observation_spec import is_image
from claifo_sb3.common.validation import check_names
from claifo_sb3.envs import ENV_KEYWORDS
from claifo_sb3.envs.tasks import TASKS
from claifo_sb3.experiments.config import (
    Job,
    get_algorithm,
    get_builtin_algorithms,
    get_zoo_algorithm_name,
    is_pixel_algorithm,
)
from claifo_sb3.experiments.evaluation import EvaluationCallback
from claifo_sb3.experiments.run_directory import RunDirectory, create_numbered_directory
from claifo_sb3.experiments.training_run import TrainingRun
from claifo_sb3.experiments.video_cache import get_task
from claifo_sb3.experiments.yaml_loader import ZooFileLoader, describe_yaml_error, load_yaml
from claifo_sb3.learner.encoder import ContrastiveExtractor

#: Added to the run's seed for the evaluation env. RL Zoo would evaluate on the training episodes.
EVAL_SEED_OFFSET = 1_000_000


def sample_hyperparameters(trial: optuna.Trial) -> dict[str, Any]:
    """Sample from the search space of this package's algorithms."""
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 2e-3, log=True),
        "gamma": trial.suggest_categorical("gamma", [0.95, 0.97, 0.98, 0.99]),
        "n_steps": trial.suggest_int("n_steps", 1, 4),
        "batch_size": trial.suggest_categorical("batch_size", [64, 128, 256]),
        "gradient_penalty": trial.suggest_float("gradient_penalty", 0.03, 10, log=True),
    }


class TrialEvaluationCallback(EvaluationCallback):
    """Reports each evaluation's score to an Optuna trial, and stops training if the trial is pruned."""

    def __init__(self, trial: optuna.Trial, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.trial = trial
        self.is_pruned = False

    def should_continue(self, entry: dict[str, Any]) -> bool:
        self.trial.report(self.get_score(entry), len(self.result["evaluations"]))
        self.is_pruned = self.trial.should_prune()
        return not self.is_pruned


@contextlib.contextmanager
def _convert_setting_errors(description: str) -> Iterator[None]:
    """Convert the exceptions that an invalid setting causes in RL Zoo or in a constructor to ``ValueError``."""
    try:
        yield
    except (AssertionError, AttributeError, KeyError, NameError, SyntaxError, TypeError, gym.error.Error) as error:
        raise ValueError(f"Invalid {description}: {type(error).__name__}: {error}") from error


def _build_env_in_worker(packages: Sequence[str], make_env: Callable[[], gym.Env]) -> gym.Env:
    for package in packages:  # a spawned worker starts with only Gymnasium's own ids
        importlib.import_module(package)
    return make_env()


def _build_vec_env(vec_env_class: Any, packages: Sequence[str], env_factories: list[Any], **kwargs: Any) -> VecEnv:
    return vec_env_class([functools.partial(_build_env_in_worker, packages, make) for make in env_factories], **kwargs)


class JobManager(exp_manager.ExperimentManager):
    """Runs a :class:`Job`, with resumable checkpoints for this package's algorithms and a result file for all.

    :param job: Supplies the hyperparameters, in place of a file.
    :param exit_stack: Releases the directory lock and the envs when the job ends.
    """

    def __init__(self, *args: Any, job: Job, exit_stack: contextlib.ExitStack, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.job, self.exit_stack = job, exit_stack
        self.run = TrainingRun(job, self.seed)
        self.is_pixel_algorithm = is_pixel_algorithm(job.config.algo)
        self.evaluation: EvaluationCallback | None = None
        self.stop_signal: int | None = None
        self.continue_training |= self.run.is_resuming
        self.vec_env_class = functools.partial(_build_vec_env, self.vec_env_class, self.args.gym_packages)  # type: ignore[assignment]
        # RL Zoo would omit the file's env_kwargs from the evaluation env, and let any flag replace them all.
        self.env_kwargs = job.config.hyperparameters.get("env_kwargs", {}) | self.env_kwargs
        self.eval_env_kwargs = self.env_kwargs | job.config.eval_env_kwargs | (self.args.eval_env_kwargs or {})
        self.args.env_kwargs = self.env_kwargs  # `enjoy` reads them from args.yml
        if get_task(self.env_name.gym_id) in TASKS:
            check_names(self.eval_env_kwargs, ENV_KEYWORDS, "env_kwargs")

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings = copy.deepcopy(self.job.config.hyperparameters) | {"env_kwargs": self.env_kwargs}
        if self.trial_id is not None:
            if not (self.storage and self.study_name):
                raise ValueError("--trial-id needs --storage and --study-name.")
            settings |= self.load_trial(self.storage, self.study_name, self.trial_id)
        if self.n_timesteps > 0:
            settings["n_timesteps"] = self.n_timesteps
        self.run.record_settings(settings | {"eval_env_kwargs": self.eval_env_kwargs})
        saved_settings = OrderedDict(sorted(copy.deepcopy(settings).items()))
        if self.verbose > 0:
            pprint(dict(saved_settings))
        with _convert_setting_errors("description of the videos or env_kwargs"):
            return settings | self.run.resolve_videos(settings, self.env_kwargs, self.eval_env_kwargs), saved_settings

    def _preprocess_hyperparams(self, hyperparams: dict[str, Any]) -> Any:
        with _convert_setting_errors("policy, policy_kwargs, wrapper or callback"):
            hyperparams, *wrappers_and_callbacks = super()._preprocess_hyperparams(hyperparams)
        if self.is_pixel_algorithm and isinstance(schedule := hyperparams.get("learning_rate"), SimpleLinearSchedule):
            hyperparams["learning_rate"] = LinearSchedule(schedule.initial_value, 0, 1)  # can be saved without pickle
        if self.run.is_resuming:
            self.monitor_kwargs = self.monitor_kwargs | {"override_existing": False}
        return hyperparams, *wrappers_and_callbacks

    def _preprocess_action_noise(self, *args: Any) -> dict[str, Any]:  # type: ignore[override]
        try:
            return super()._preprocess_action_noise(*args)
        except RuntimeError as error:
            raise ValueError(f"{error}. Set noise_type to normal or ornstein-uhlenbeck.") from error

    def create_log_folder(self) -> None:
        if self.job.directory is None:  # RL Zoo numbers the directory without reserving it
            uuid_suffix = Path(self.save_path).name.removeprefix(f"{self.env_name}_").lstrip("0123456789")
            self.run.directory = RunDirectory(
                create_numbered_directory(Path(self.log_path), self.env_name, uuid_suffix)
            )
            self.exit_stack.enter_context(self.run.directory.lock())
        self.save_path = str(self.run.directory.path)
        self.params_path = str(self.run.directory.path / self.env_name)
        super().create_log_folder()

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        with _convert_setting_errors(f"env_kwargs {self.eval_env_kwargs if eval_env else self.env_kwargs} or wrapper"):
            env = super().create_envs(n_envs, eval_env, no_log)
        if eval_env:
            env.seed(self.seed + EVAL_SEED_OFFSET)
        return env

    def _maybe_normalize(self, env: VecEnv, eval_env: bool) -> VecEnv:
        if self.is_pixel_algorithm and self.normalize:
            # The encoder takes uint8 frames, so only sensors are normalized.
            spaces = getattr(env.observation_space, "spaces", {})
            sensor_keys = [key for key, space in spaces.items() if not is_image(space)]
            keys = self.normalize_kwargs.get("norm_obs_keys") or sensor_keys
            if not set(keys) <= set(sensor_keys):
                raise ValueError(f"norm_obs_keys={keys} must be among the env's sensor keys, {sensor_keys}.")
            self.normalize_kwargs |= {"norm_obs_keys": keys} if keys else {"norm_obs": False}
            if self.normalize_kwargs.get("gamma") is None:
                self.normalize_kwargs.pop("gamma", None)
        return super()._maybe_normalize(env, eval_env)

    def _get_evaluation_options(self, eval_freq: int) -> dict[str, Any]:
        return {
            "eval_env": self.create_envs(self.n_eval_envs, eval_env=True),
            "eval_freq": max(eval_freq // self.n_envs, 1) if eval_freq > 0 else 0,
            "n_eval_episodes": self.n_eval_episodes,
            "save_best_model": True,
            "select_by": self.job.config.select_by,
            "deterministic": self.deterministic_eval,
        }

    def create_callbacks(self) -> None:
        eval_freq, self.eval_freq = self.eval_freq, 0  # disables RL Zoo's evaluation callback
        super().create_callbacks()
        # With RL Zoo's algorithms, a negative --eval-freq means that no second env is built.
        if not self.optimize_hyperparameters and (self.is_pixel_algorithm or eval_freq > 0):
            options = self._get_evaluation_options(eval_freq)
            self.evaluation = EvaluationCallback(
                output_directory=self.run.directory.path, verbose=self.verbose, **options
            )
            self.exit_stack.callback(_close_env, self.evaluation.eval_env)
            self.callbacks.append(self.evaluation)

    def _load_pretrained_agent(self, hyperparams: dict[str, Any], env: Any) -> Any:
        if not self.run.is_resuming:
            if self.is_pixel_algorithm and "policy_kwargs" in hyperparams:
                # RL Zoo drops policy_kwargs. This way, load() rejects a value that differs from the saved one.
                hyperparams = hyperparams | {"custom_objects": {"policy_kwargs": hyperparams["policy_kwargs"]}}
            return super()._load_pretrained_agent(hyperparams, env)
        checkpoint_path = self.run.directory.checkpoint_path
        print(f"Resuming from {checkpoint_path}")
        # The configuration supplies what the file cannot hold: the user's own classes.
        return ALGOS[self.algo].load(checkpoint_path, env, self.device, custom_objects=hyperparams)

    def learn(self, model: Any) -> None:
        self.run.start(model, self.evaluation, self.tensorboard_log)
        if not self.is_pixel_algorithm:
            super().learn(model)
            if (
                model.num_timesteps < self.n_timesteps
            ):  # RL Zoo caught KeyboardInterrupt, or a callback stopped training
                self.evaluation = None
            return
        assert self.evaluation is not None
        self.exit_stack.callback(_close_env, model.env)
        # RL Zoo's --log-interval is -1 for the algorithm's default, and lower for no logging.
        options = {} if self.log_interval == -1 else {"log_interval": max(self.log_interval, 0) or None}
        self.stop_signal = self.run.learn_with_checkpoints(
            model, self.n_timesteps, self.callbacks, self.evaluation, **options
        )

    def save_trained_model(self, model: Any) -> None:
        self.run.save_model(model, self.save_replay_buffer)
        if self.stop_signal is not None:
            self.run.exit_on_signal(self.stop_signal)
        if self.evaluation is not None:
            self.run.finish(self.evaluation)

    def objective(self, trial: optuna.Trial) -> float:
        """Train one trial. Unlike RL Zoo's version, it can rank by video score, and it hides no ``ValueError``."""
        if not self.is_pixel_algorithm:
            return super().objective(trial)
        options = self._get_evaluation_options(max(self.n_timesteps // self.n_evaluations, 1))
        if self.optimization_log_path is not None:
            options["output_directory"] = Path(self.optimization_log_path, f"trial_{trial.number}")
        evaluation = TrialEvaluationCallback(trial, **options)
        evaluation.result |= self.run.description | {"name": f"{self.job.config.name}, trial {trial.number}"}
        sampled = sample_hyperparameters(trial)
        evaluation.result["settings"] = self.run.description["settings"] | sampled
        with (
            contextlib.closing(evaluation.eval_env),
            contextlib.closing(self.create_envs(self.n_envs, no_log=True)) as env,
        ):
            verbose = self.verbose if self.verbose >= 2 else 0
            model = ALGOS[self.algo](env=env, verbose=verbose, device=self.device, **self._hyperparams | sampled)
            try:
                model.learn(self.n_timesteps, [*get_callback_list({"callback": self.specified_callbacks}), evaluation])
            except FloatingPointError as error:  # the sampled values diverged
                raise optuna.TrialPruned from error
            if evaluation.is_pruned:
                raise optuna.TrialPruned
            # Another callback may have stopped training before the first evaluation.
            entries = evaluation.result["evaluations"] or [evaluation.evaluate_model(self.n_eval_episodes)]
        return evaluation.get_score(entries[-1])


def _close_env(env: VecEnv) -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # SIGINT also terminates env workers
        env.close()


def evaluate_assignments(flag: str, assignments: Sequence[str]) -> dict[str, Any]:
    """Evaluate ``key:expression`` arguments as RL Zoo does."""
    namespace = argparse.Namespace()
    try:
        StoreDict([flag], "values")(None, namespace, assignments)
    except (AttributeError, NameError, SyntaxError) as error:
        raise ValueError(
            f"{flag} takes key:value pairs whose values are Python expressions, not {' '.join(assignments)}. "
            "Quote a string twice, as in \"appearance:'dark'\"."
        ) from error
    return namespace.values


def read_zoo_hyperparameters(algo: str, env_id: str) -> dict[str, Any]:
    """Return the hyperparameters that RL Zoo provides for one of its own algorithms."""
    entries = load_yaml(Path(str(resources.files("rl_zoo3") / "hyperparams" / f"{algo}.yml")), ZooFileLoader)
    is_atari = env_id in gym.registry and exp_manager.ExperimentManager.is_atari(env_id)
    for key in (env_id, *["atari"] * is_atari, "default"):
        if key in entries:
            return entries[key]
    raise ValueError(f"RL Zoo has no hyperparameters for {algo} on {env_id}. Pass a configuration file.")


def _call_command(command: Callable[[], None], algorithms: dict[str, Any], arguments: list[str]) -> None:
    """Call ``command`` with ``arguments`` as the command line, and ``algorithms`` added to RL Zoo's."""
    # RL Zoo evaluates a policy_kwargs string in this namespace.
    vars(exp_manager).setdefault("ContrastiveExtractor", ContrastiveExtractor)
    with (
        mock.patch.object(sys, "argv", ["claifo", *arguments]),
        mock.patch.dict(ALGOS, algorithms),
        mock.patch.dict(hyperparams_opt.HYPERPARAMS_CONVERTER, dict.fromkeys(algorithms, dict)),
    ):
        command()


def print_zoo_help(command: str) -> None:
    _call_command(
        {"train": rl_zoo3.train.train, "enjoy": rl_zoo3.enjoy.enjoy}[command], get_builtin_algorithms(), ["--help"]
    )


def run_zoo_train(job: Job) -> None:
    """Run RL Zoo's ``train`` with :class:`JobManager`."""
    with contextlib.ExitStack() as exit_stack:
        create_manager = functools.partial(JobManager, job=job, exit_stack=exit_stack)
        exit_stack.enter_context(mock.patch.object(rl_zoo3.train, "ExperimentManager", create_manager))
        algo, zoo_name = job.config.algo, get_zoo_algorithm_name(job.config.algo)
        algorithms = {zoo_name: get_algorithm(algo)} if is_pixel_algorithm(algo) else {}
        _call_command(
            rl_zoo3.train.train, algorithms, ["--algo", zoo_name, "--env", job.config.env_id, *job.zoo_arguments]
        )


def run_zoo_enjoy(
    algo: str,
    env_id: str,
    arguments: list[str],
    gym_packages: Sequence[str],
    run_paths: Sequence[Path] | None,
    wrap_env: Callable[[VecEnv], VecEnv] | None,
) -> None:
    """Run RL Zoo's ``enjoy`` without evaluating the Python tags in the run's YAML files.

    :param run_paths: The run directories to choose from, in order of preference. With None, RL Zoo chooses.
    :param wrap_env: Applied to the env that RL Zoo builds.
    """
    envs: list[VecEnv] = []

    def find_model(exp_id: int, log_directory: str, name: str, *model_selection: Any) -> tuple[str, str, str]:
        if run_paths is None:
            return get_model_path(exp_id, log_directory, name, *model_selection)
        errors = []
        for path in run_paths:
            try:
                return get_model_path(-1, str(path), "", *model_selection)
            except ValueError as error:  # for example, the run has not finished
                errors.append(error)
        raise FileNotFoundError(errors[0])

    def create_env(*args: Any, **kwargs: Any) -> VecEnv:
        vec_env_class = SubprocVecEnv if kwargs["n_envs"] > 1 else DummyVecEnv
        kwargs["vec_env_cls"] = functools.partial(_build_vec_env, vec_env_class, gym_packages)
        envs.append(create_test_env(*args, **kwargs))
        return wrap_env(envs[0]) if wrap_env else envs[0]

    def load_model(path: str, device: str, seed: int, **_: Any) -> Any:
        # Loading with the env restores this model's normalization statistics; vecnormalize.pkl has the last model's.
        env = envs[0] if unwrap_vec_normalize(envs[0]) else None
        model = get_algorithm(algo).load(path, env, device)
        model.set_random_seed(seed)
        return model

    zoo_name = get_zoo_algorithm_name(algo)
    algorithms = {zoo_name: SimpleNamespace(load=load_model)} if is_pixel_algorithm(algo) else {}
    with (
        mock.patch.multiple(rl_zoo3.enjoy, get_model_path=find_model, create_test_env=create_env),
        mock.patch.object(yaml, "UnsafeLoader", ZooFileLoader),
    ):
        try:
            _call_command(rl_zoo3.enjoy.enjoy, algorithms, ["--algo", zoo_name, "--env", env_id, *arguments])
        except yaml.YAMLError as error:
            raise ValueError(f"The run's YAML files must hold plain data: {describe_yaml_error(error)}") from error
        except AssertionError as error:
            if envs:
                raise
            raise FileNotFoundError(f"{error}. Pass the log directory of `claifo train` with --folder.") from error
