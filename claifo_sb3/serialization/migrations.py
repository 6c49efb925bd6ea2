"""Upgrades the contents of archives from earlier format versions. ``data`` is still in its JSON encoding."""

import dataclasses
from typing import Any

from claifo_sb3.alignment import Alignment
from claifo_sb3.learner.flow import FLOW_DIM
from claifo_sb3.serialization.json_codec import encode
from claifo_sb3.serialization.schema import EXCLUDED, EXTRA, REWARD_MODEL_KEYS, RUN

# Versions 1 to 3 stored every attribute of a model. These are the ones that the package itself set.
_V3_MODEL_KEYS = frozenset(
    """policy_class verbose policy_kwargs num_timesteps _total_timesteps _num_timesteps_at_start seed action_noise
    start_time learning_rate tensorboard_log _last_episode_starts _episode_num _current_progress_remaining
    stats_window_size ep_info_buffer ep_success_buffer _n_updates observation_space action_space n_envs buffer_size
    batch_size learning_starts tau gamma gradient_steps n_steps train_freq expert_videos prior_videos patch_filters
    encoder_learning_rate full_rate_updates averaging noise_schedule target_noise_clip saturation_penalty
    task_reward_weight absorbing augmentation align augment_discriminator realign_every shift normalization
    contrastive_loss contrastive_weight contrastive_batch_size temperature inverse_weight critic_trains_encoder
    balance_critics expert_batch_size discriminator_arch discriminator_learning_rate reward_form discriminator_flow
    policy_flow gradient_penalty penalty_form precision compile_update cuda_graph alignment _aligned_videos
    _blank_padding _run""".split()  # noqa: SIM905
)
_V3_CONSTANTS = ("use_sde", "sde_sample_freq", "use_sde_at_warmup", "optimize_memory_usage")


def migrate_data(data: dict[str, Any], kind: str, version: int) -> dict[str, Any]:
    is_model = "policy_class" in data
    if version < 3 and is_model:
        data["policy_flow"] = False  # no policy of those versions reads flow
    if version < 4 and is_model:
        data = _migrate_model_to_v4(data, kind)
    if version < 4 and kind == "RewardModel":
        values = [*data["encoder"], *data["discriminator"], *data["reward"]]
        data = dict(zip(REWARD_MODEL_KEYS[:-1], values, strict=True))
    if version < 4 and data.get("alignment"):
        _add_alignment_fields(data["alignment"]["value"][1])
    if version < 5 and is_model:
        data["patch_size"] = 0
    if version < 6 and is_model:
        data |= {"moving_fraction": 0.0}
    if version < 7 and is_model:  # the actor has no network to clone with
        data["cloning_weight"] = 0.0
    if version < 7 and (is_model or kind == "RewardModel"):
        data["color_count"] = 0
    return data


def migrate_weights(weights: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:  # one weight served all of the flow's components
        for state in weights.values():
            state |= {key: state[key].expand(FLOW_DIM) for key in state if key.endswith("flow_weight")}
    if version == 6:  # only cloning read the sensor estimator, whose parameters end the optimizer's first group
        for key in [key for key in weights.get("objectives", ()) if key.startswith("cloning.")]:
            del weights["objectives"][key]
            optimizer = weights["optimizer"]
            optimizer["state"].pop(optimizer["param_groups"][0]["params"].pop(), None)
    return weights


def _migrate_model_to_v4(data: dict[str, Any], kind: str) -> dict[str, Any]:
    if data.pop("_follows_env_count", False):
        data["gradient_steps"] = None
    if "_stats_window_size" in data:
        data["stats_window_size"] = data.pop("_stats_window_size")
    env_description = {"blank_padding": data.get("_blank_padding", False)}
    imitation_keys = ("alignment", "_aligned_videos", "_blank_padding")
    for key in (*_V3_CONSTANTS, *(imitation_keys if kind == "DrQv2" else ())):
        data.pop(key, None)
    if RUN in data:
        data[RUN].setdefault("critic_loss_mean", None)
    # A missing key was either excluded when saving, or added by a later version with a default of None.
    excluded = [*sorted(_V3_MODEL_KEYS - set(data)), "stack_size", "normalization_statistics", "env_signature"]
    extra = {key: data.pop(key) for key in list(data) if key not in _V3_MODEL_KEYS}
    return data | {"env_description": env_description, EXTRA: extra, EXCLUDED: excluded}


def _add_alignment_fields(values: dict[str, Any]) -> None:
    """The default of each later field leaves the frames as the earlier versions gave them."""
    for field in dataclasses.fields(Alignment):
        if field.name not in values and field.default is not dataclasses.MISSING:
            values[field.name] = encode(field.default)
        elif field.name not in values and field.default_factory is not dataclasses.MISSING:
            values[field.name] = encode(field.default_factory())
