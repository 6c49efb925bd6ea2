"""The off-policy base class: DrQ-v2's learner in SB3's training loop."""

import collections
import contextlib
import math
import os
import sys
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import InitVar, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import check_for_correct_spaces, get_device, get_system_info
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

from claifo_sb3.algorithms.hyperparameters import LoopHyperparameters, get_argument_names
from claifo_sb3.algorithms.loading import check_changes, find_changed_keys
from claifo_sb3.buffers.replay import FrameReplayBuffer
from claifo_sb3.common.env_description import EnvDescription, describe_env
from claifo_sb3.common.hyperparameters import check_values, document_hyperparameters, get_declarations
from claifo_sb3.common.observation_spec import ObservationSpec, check_action_space
from claifo_sb3.common.validation import check_names
from claifo_sb3.learner.control import Control
from claifo_sb3.learner.cuda_graph import Graphed
from claifo_sb3.learner.encoder import make_patch_layers
from claifo_sb3.learner.gradient_thread import open_gradient_thread
from claifo_sb3.learner.hyperparameters import ControlHyperparameters, UpdateHyperparameters, resolve_defaults
from claifo_sb3.learner.loss_normalizer import LossNormalizer
from claifo_sb3.learner.policy import CLAIfOPolicy
from claifo_sb3.learner.trainer import Imitation, Trainer
from claifo_sb3.learner.update import Objectives
from claifo_sb3.monitoring.progress import ProgressBar
from claifo_sb3.serialization import rng_state, schema
from claifo_sb3.serialization.archive import Archive, Location, open_archive, write_archive
from claifo_sb3.serialization.json_codec import decode
from claifo_sb3.serialization.model_file import make_model_data, read_model_data
from claifo_sb3.serialization.normalization import (
    freeze_normalization,
    get_normalization_statistics,
    restore_normalization_statistics,
)

_SB3_ARGUMENTS = (
    *("learning_rate", "buffer_size", "learning_starts", "batch_size", "tau", "gamma", "train_freq", "gradient_steps"),
    *("action_noise", "n_steps", "policy_kwargs", "stats_window_size", "tensorboard_log", "verbose", "device", "seed"),
)
# Attributes that are rebuilt when a model is loaded. Any other attribute outside the schema is a user's, and is saved.
_TRANSIENT_ATTRIBUTES = (
    *("lr_schedule", "replay_buffer_class", "replay_buffer_kwargs", "_last_obs", "_last_original_obs"),
    *("use_sde", "sde_sample_freq", "use_sde_at_warmup", "optimize_memory_usage", "_stats_window_size"),
    *("trainer", "_select_actions", "_env_rngs", "_saved_run", "_follows_env_count"),
    *("_gradient_executor", "_is_rollout_start"),
)


def _as_callback_list(callback: MaybeCallback) -> list[BaseCallback]:
    if isinstance(callback, list):
        return callback
    return [callback if isinstance(callback, BaseCallback) else ConvertCallback(callback)]


class _Attributes(OffPolicyAlgorithm):
    """Narrows the types of SB3's attributes, which a dataclass would take for constructor arguments."""

    policy: CLAIfOPolicy
    replay_buffer: FrameReplayBuffer | None  # type: ignore[assignment]


@document_hyperparameters
@dataclass(kw_only=True, eq=False, repr=False)
class PixelOffPolicyAlgorithm(LoopHyperparameters, ControlHyperparameters, UpdateHyperparameters, _Attributes):
    """Deterministic actor-critic learning from stacked frames. Alone, it learns from the task reward.

    :param policy: ``"CnnPolicy"``, or ``"MultiInputPolicy"`` for Dict observations.
    :param env: An env, ``VecEnv`` or id that observes stacked frames and has continuous actions.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("CnnPolicy", "MultiInputPolicy"), CLAIfOPolicy
    )
    #: The arguments that name videos.
    video_arguments: ClassVar[tuple[str, ...]] = ()
    #: The stored keys that a subclass adds in :meth:`_get_stored_values`.
    _component_keys: ClassVar[tuple[str, ...]] = ()

    policy: InitVar[Any] = field(kw_only=False)
    env: InitVar[Any] = field(kw_only=False)
    task_reward_weight: float = 1.0
    _init_setup_model: InitVar[bool] = True

    def __post_init__(self, policy: Any, env: GymEnv | str | None, _init_setup_model: bool) -> None:
        check_values(type(self), vars(self))
        if get_device(self.device).type not in ("cpu", "cuda"):
            raise ValueError(f"device={self.device!r} is not supported. Use 'cpu' or 'cuda'.")
        self.stack_size: int | None = None
        if env is not None:
            env = maybe_make_env(env, self.verbose)
            check_action_space(env.action_space)
        shared = {name: getattr(self, name) for name in _SB3_ARGUMENTS}
        OffPolicyAlgorithm.__init__(self, policy, env, support_multi_env=True, sde_support=False, **shared)  # type: ignore[arg-type]
        if self.env is not None:
            self.stack_size = ObservationSpec.from_env(self.env).frames
        self.env_description: EnvDescription = {} if self.env is None else describe_env(self.env)
        #: The state of the ``VecNormalize`` that a loaded model was trained in.
        self.normalization_statistics: dict[str, Any] | None = None
        self._env_rngs: rng_state.EnvRngTracker | None = None
        self._saved_run: dict[str, Any] | None = None  # a loaded checkpoint's RNG state, until training resumes
        self._gradient_executor: Executor | None = None
        self._is_rollout_start = False
        if _init_setup_model:
            self._setup_model()

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        wrapped = OffPolicyAlgorithm._wrap_env(env, verbose, monitor_wrapper)
        # SB3 takes a stack with more channels than rows or columns for channels-last, and transposes it.
        if isinstance(wrapped, VecTransposeImage) and not ObservationSpec.from_env(wrapped.venv).channels_last:
            return wrapped.venv
        return wrapped

    # Building the model

    def _setup_model(self, video_count: int = 0) -> None:
        spec = ObservationSpec(self.observation_space, self.stack_size)
        resolve_defaults(self, spec.size, video_count, bool(self.task_reward_weight))
        self._follows_env_count = self.gradient_steps is None
        if self._follows_env_count:
            self.gradient_steps = self.n_envs
        self.train_freq = tuple(self.train_freq) if isinstance(self.train_freq, list) else self.train_freq
        self.tensorboard_log = None if self.tensorboard_log is None else os.fspath(self.tensorboard_log)
        self.policy_kwargs, self._stats_window_size = self.policy_kwargs or {}, self.stats_window_size
        self._setup_lr_schedule()
        self._convert_train_freq()
        self.set_random_seed(self.seed)
        spaces = (self.observation_space, self.action_space)
        options = {"flow": self.policy_flow, "stack_size": spec.frames, **self.policy_kwargs}
        if self.video_arguments and self.inverse_weight and self.cloning_weight != 0:
            options["clones"] = True
        if "features_extractor_class" not in options:
            options["color_count"] = self.color_count
            layers = {"layers": make_patch_layers(self.patch_size)}
            options["features_extractor_kwargs"] = layers | (options.get("features_extractor_kwargs") or {})
        self.policy = self.policy_class(*spaces, self.lr_schedule, **options)  # type: ignore[assignment]
        action_count = self.n_steps * math.prod(self.action_space.shape or ())
        self.objectives = Objectives(self, self.policy.encoder, action_count, spec.policy_camera is not None)
        imitation = self._setup_imitation()
        normalizes = self._has_unbounded_reward() and bool(self.inverse_weight)
        if normalizes if self.balance_critics is None else self.balance_critics:
            self.objectives.critic_normalizer = LossNormalizer()
        self.policy.to(self.device)
        self.objectives.to(self.device)
        self.trainer = Trainer(self, self.policy.encoder, self.objectives, Control(self.policy, self), imitation)
        self.optimizer, self.encoder_optimizer = self.trainer.optimizer, self.trainer.encoder_optimizer
        self._select_actions = Graphed(self.policy.compute_latest_actions, self.device, self.cuda_graph)
        self._setup_replay()

    def _setup_imitation(self) -> Imitation | None:
        """Add any discriminator to ``self.objectives``, and return what supplies its loss."""
        return None

    def _has_unbounded_reward(self) -> bool:
        return bool(self.task_reward_weight)

    def _setup_replay(self) -> None:
        if self.env is not None and self.replay_buffer is None:  # a model that only predicts needs none
            self.replay_buffer = FrameReplayBuffer(
                self.buffer_size,
                self.observation_space,
                self.action_space,
                self.device,
                self.n_envs,
                self.n_steps,
                self.gamma,
                self.seed,
                self.stack_size,
            )

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """As in SB3. A ``VecNormalize`` gets the model's statistics."""
        self.normalization_statistics = self.get_normalization_statistics()
        super().set_env(env, force_reset)
        self._adopt_env()

    def _adopt_env(self) -> None:
        self._env_rngs = None
        self._setup_replay()
        if self.normalization_statistics is not None:
            restore_normalization_statistics(self._vec_normalize_env, self.normalization_statistics)

    def get_normalization_statistics(self) -> dict[str, Any] | None:
        """The state of the ``VecNormalize`` that the model is trained in, if any. ``predict`` does not apply it."""
        env = self._vec_normalize_env
        return self.normalization_statistics if env is None else get_normalization_statistics(env)

    # Training

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool | None = None,
    ) -> Self:
        """As in SB3. The progress bar is on by default in notebooks. After an interrupt, the model is still usable."""
        if self.env is None:
            raise ValueError("This model has no env to learn in. Pass env= to load(), or call set_env().")
        if progress_bar is None:
            progress_bar = "ipykernel" in sys.modules and not self.verbose
        with ProgressBar(enabled=progress_bar) as bar, self._open_executor() as self._gradient_executor:
            callbacks = [*self._prepare_learning(self.env), *_as_callback_list(callback), bar]
            try:
                name = tb_log_name or type(self).__name__
                return super().learn(int(total_timesteps), callbacks, log_interval, name, reset_num_timesteps)
            except BaseException:
                self._require_reset()  # the env may be a step ahead of the model
                raise
            finally:
                self.trainer.cancel_update()
                self._gradient_executor = None

    def _open_executor(self) -> contextlib.AbstractContextManager[Executor | None]:
        # Only a rollout's first update can overlap it. Further ones are faster with all of torch's threads.
        overlaps = torch.get_num_threads() > 1 and self.gradient_steps == 1 and self.trainer.is_thread_safe
        return open_gradient_thread() if overlaps else contextlib.nullcontext()

    def _prepare_learning(self, env: VecEnv) -> list[BaseCallback]:
        """Called before ``learn`` resets the env. Returns callbacks to run before the user's."""
        return []

    def _require_reset(self) -> None:
        self._last_obs = None  # SB3's signal to reset the env at the next learn()

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        assert self.env is not None and self.replay_buffer is not None
        self.replay_buffer.stores_rewards = bool(self.task_reward_weight)
        resets = reset_num_timesteps or self._last_obs is None
        saved_run, self._saved_run = None if reset_num_timesteps else self._saved_run, None
        with freeze_normalization(None if saved_run is None else self._vec_normalize_env):
            result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
            if resets or self._env_rngs is None:
                self.replay_buffer.truncate_episodes()
                self._env_rngs = rng_state.EnvRngTracker(self.env)
            if saved_run is not None:
                self._last_obs = self._env_rngs.repeat_reset(saved_run["envs"])
                if self._vec_normalize_env is not None:
                    self._last_original_obs = self._vec_normalize_env.get_original_obs()
                rng_state.set_global_state(saved_run["global"], self.device)
            elif resets:
                self.env_description = describe_env(self.env, self._last_obs)
        return result

    @property
    def noise_std(self) -> float:
        first, last, steps = self.noise_schedule
        return first + (last - first) * min(self.num_timesteps / max(steps, 1), 1)

    def _compute_latest_actions(self, observations: Any) -> np.ndarray:
        parts = self.policy.observation_spec.split_observations(observations)
        return self._select_actions([torch.as_tensor(part) for part in parts]).cpu().numpy()

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.replay_buffer is not None
        if self._is_rollout_start:  # here, and not in collect_rollouts, to follow the callbacks' on_rollout_start
            self._is_rollout_start = False
            is_training = self.num_timesteps >= learning_starts and self.replay_buffer.has_min_steps(learning_starts)
            if is_training and self._n_updates and self.gradient_steps:
                self._start_update(self.batch_size, self._gradient_executor)
        rng, shape = self.replay_buffer.rng, (n_envs, *(self.action_space.shape or ()))
        if self.num_timesteps < learning_starts:
            action = rng.uniform(-1, 1, shape)
        else:
            action = self._compute_latest_actions(self._last_obs).reshape(shape)
            action = action + (rng.normal(0, self.noise_std, shape) if action_noise is None else action_noise())
            if not np.isfinite(action).all():
                raise FloatingPointError("The policy gave a non-finite action. Check observations and action_noise.")
        action = action.clip(-1, 1).astype(self.action_space.dtype)
        return self.policy.unscale_action(action), action

    def _store_transition(
        self, replay_buffer: Any, buffer_action: np.ndarray, new_obs: Any, reward: np.ndarray, dones: Any, infos: Any
    ) -> None:
        if self.task_reward_weight and not np.isfinite(reward).all():
            raise FloatingPointError("The env gave a non-finite reward. Check its physics and wrappers.")
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        if self._env_rngs is not None:
            for index in np.flatnonzero(dones):
                self._env_rngs.record_reset(int(index))

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
        self._is_rollout_start = True
        rollout = super().collect_rollouts(*args, **kwargs)
        if not rollout.continue_training:
            self._require_reset()  # SB3 drops the step on which a callback stops it
        return rollout

    def _start_update(self, batch_size: int, executor: Executor | None = None) -> None:
        assert self.replay_buffer is not None
        self.trainer.cancel_update()
        self.trainer.start_update(
            self.replay_buffer, batch_size, self._n_updates, self.noise_std, self._vec_normalize_env, executor
        )

    def train(self, gradient_steps: int, batch_size: int) -> None:
        replay = self.replay_buffer
        assert replay is not None
        if not gradient_steps or not replay.has_min_steps(self.learning_starts):  # a loaded model refills it first
            return
        self.policy.set_training_mode(True)
        learning_rate = self.lr_schedule(self._current_progress_remaining)
        for _ in range(gradient_steps):
            if not self.trainer.has_started_update:
                self._start_update(batch_size)
            elif self._gradient_executor is not None:
                self.trainer.prefetch_batch(replay, batch_size, self._n_updates + 1, self._vec_normalize_env)
            runner = self.trainer.finish_update(self._n_updates, learning_rate)
            self.policy.update_average(1 / (1 + self.averaging * self._n_updates))
            self._n_updates += 1
        runner.check_finite()

    def dump_logs(self) -> None:
        if self.trainer.runner is not None:
            self._log_update_metrics(self.trainer.runner.pop_metrics())
        super().dump_logs()

    def _log_update_metrics(self, metrics: dict[str, float]) -> None:
        rates = self.trainer.get_learning_rates(self.lr_schedule(self._current_progress_remaining), self._n_updates)
        schedules = {
            "train/n_updates": self._n_updates,
            "train/learning_rate": rates[0],
            "train/noise_std": self.noise_std,
        }
        for name, value in (metrics | schedules).items():
            self.logger.record(name, value)

    # Saving and loading

    @classmethod
    def _get_attribute_keys(cls) -> list[str]:
        return [*(name for name in get_declarations(cls) if name != "device"), *schema.MODEL_STATE_KEYS]

    def _get_stored_values(self) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in self._get_attribute_keys()}
        if self._follows_env_count and self.gradient_steps == self.n_envs:
            values["gradient_steps"] = None
        return values | {"normalization_statistics": self.get_normalization_statistics()}

    def _set_stored_values(self, values: dict[str, Any]) -> None:
        for key, value in values.items():
            setattr(self, key, value)

    def _get_run_state(self) -> dict[str, Any]:
        """What a checkpoint holds beyond the model and the replay buffer."""
        assert self.replay_buffer is not None
        envs = [] if self._env_rngs is None else self._env_rngs.before_reset
        state = self._saved_run or {"global": rng_state.get_global_state(self.device), "envs": envs}
        normalizer = self.objectives.critic_normalizer
        critic_loss_mean = None if normalizer is None else float(normalizer.mean)
        return state | {"replay": self.replay_buffer.rng, "critic_loss_mean": critic_loss_mean, "random_episodes": None}

    def _set_run_state(self, run: dict[str, Any]) -> None:
        if self.objectives.critic_normalizer is not None and run["critic_loss_mean"] is not None:
            self.objectives.critic_normalizer.mean.fill_(run["critic_loss_mean"])

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_TRANSIENT_ATTRIBUTES]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "objectives", "optimizer", "encoder_optimizer"], []

    def _make_data(self, path: Location, exclude: Iterable[str] = (), include: Iterable[str] = ()) -> dict[str, Any]:
        values, excluded = self._get_stored_values(), {*exclude, *self._excluded_save_params()} - set(include)
        known = {*values, *excluded, *self._get_torch_save_params()[0]}
        extra = {name: value for name, value in vars(self).items() if name not in known}
        return make_model_data(values, extra, excluded, self.video_arguments, path)

    def save(self, path: Location, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Save the model, atomically. It holds no frames and no absolute paths; see also :meth:`save_checkpoint`."""
        write_archive(
            path, type(self).__name__, self._make_data(path, exclude or (), include or ()), self.get_parameters()
        )

    def save_checkpoint(self, path: Location) -> None:
        """Save the whole run, atomically: the model, the replay buffer and the RNG states.

        ``load(path, env)`` restores all of it, and ``learn(steps, reset_num_timesteps=False)`` then resumes.
        """
        if self.replay_buffer is None:
            raise ValueError("This model was loaded without an env, so it has no run to save. Use save().")
        data = self._make_data(path) | {schema.RUN: self._get_run_state()}
        write_archive(path, type(self).__name__, data, self.get_parameters(), self.replay_buffer.export_arrays())

    @classmethod
    def load(  # type: ignore[override]
        cls,
        path: Location,
        env: GymEnv | None = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load a model or a checkpoint. No code from the file is run.

        :param env: Needed only to train further.
        :param custom_objects: Your own classes and functions that the model uses, by their name. As in SB3, an
            attribute's name here replaces that attribute.
        :param force_reset: Accepted as in SB3. The env is always reset before training continues.
        :param kwargs: Constructor arguments to change, such as ``expert_videos``. One that cannot take effect is an
            error. Another ``seed`` replaces a checkpoint's RNG states.
        """
        check_names(kwargs, get_argument_names(cls) - {"policy"}, f"{cls.__name__}.load")
        overrides = (custom_objects or {}) | kwargs
        with open_archive(path, cls.__name__) as archive:
            if print_system_info:
                print(f"== CURRENT SYSTEM INFO ==\n{get_system_info(print_info=False)[1]}")
                print(f"== SAVED MODEL SYSTEM INFO ==\n{archive.read_system_info()}")
            changed_keys = find_changed_keys(archive.data, overrides)
            check_changes(archive.data, overrides, changed_keys)
            keys = [*cls._get_attribute_keys(), *cls._component_keys]
            values, extra = read_model_data(archive, keys, cls.video_arguments, overrides)
            model = cls._restore_model(values | extra | kwargs, env, device, archive.name)
            try:
                model.set_parameters(archive.read_weights(model.device))
            except (RuntimeError, ValueError) as error:
                if not changed_keys:
                    raise
                raise ValueError(
                    f"The saved networks do not fit the changed arguments ({', '.join(changed_keys)}). load() cannot "
                    "add, remove or resize a network: omit the argument that does."
                ) from error
            if schema.RUN in archive.data and env is not None:
                model._restore_run(archive, overrides, restore_rngs="seed" not in changed_keys)
        return model

    @classmethod
    def _restore_model(
        cls, values: dict[str, Any], env: GymEnv | None, device: torch.device | str, source: str
    ) -> Self:
        if methods := [key for key in values if callable(getattr(cls, key, None))]:
            raise ValueError(f"{source} sets the method {methods[0]!r}. It was edited.")
        check_values(cls, values)
        model = cls(values["policy_class"], env, device=device, _init_setup_model=False)
        if model.env is not None:
            check_for_correct_spaces(model.env, values["observation_space"], values["action_space"])
            values |= {"n_envs": model.env.num_envs}
        model._set_stored_values(values)
        model._setup_model()
        for name in ("ep_info_buffer", "ep_success_buffer"):
            if (buffer := getattr(model, name)) is not None:
                setattr(model, name, collections.deque(buffer, model.stats_window_size))
        if model.env is not None:
            model._adopt_env()
        return model

    def _restore_run(self, archive: Archive, user_objects: dict[str, Any], restore_rngs: bool) -> None:
        replay = self._restore_replay(archive)
        run = decode(archive.data[schema.RUN], user_objects, "run")
        schema.check_keys(run, schema.RUN_KEYS, archive.name)
        self._set_run_state(run)
        if restore_rngs:
            replay.rng, self._saved_run = run["replay"], run

    def get_parameters(self) -> dict[str, dict]:
        if self.trainer.runner is not None:
            self.trainer.runner.wait_for_gradients()  # a forward pass may write to buffers
        return super().get_parameters()

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        self.trainer.cancel_update()
        if not isinstance(load_path_or_dict, dict):
            with open_archive(load_path_or_dict, kind=None) as archive:
                load_path_or_dict = archive.read_weights(self.device)
        super().set_parameters(load_path_or_dict, exact_match, device)
        # An optimizer's state brings new tensors, and the settings of the device that it was saved on.
        for group in self.optimizer.param_groups:
            group |= {name: value for name, value in self.optimizer.defaults.items() if name == "capturable"}
        self.trainer.runner = None

    def save_replay_buffer(self, path: Location) -> None:
        """Save the replay buffer as plain arrays. The default suffix is ``.pkl`` only because RL Zoo expects it."""
        assert self.replay_buffer is not None, "The replay buffer is not defined"
        write_archive(path, "replay buffer", {}, {}, self.replay_buffer.export_arrays(), suffix=".pkl")

    def load_replay_buffer(self, path: Location, truncate_last_traj: bool = True) -> None:
        with open_archive(path, "replay buffer", suffix=".pkl") as archive:
            self._restore_replay(archive)

    def _restore_replay(self, archive: Archive) -> FrameReplayBuffer:
        if self.replay_buffer is None:
            raise ValueError("A replay buffer needs a model with an env. Pass env= to load(), or call set_env().")
        self.replay_buffer.import_arrays(archive.read_array)
        self.buffer_size = self.replay_buffer.buffer_size
        self._require_reset()
        return self.replay_buffer
