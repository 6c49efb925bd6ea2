"""The keys of each kind of stored file. A missing or unknown key is an error.

Changing a key, or the name of a hyperparameter, needs a new ``FORMAT_VERSION`` and a migration.
"""

from collections.abc import Collection, Iterable

#: A model's attributes, stored beside its hyperparameters.
MODEL_STATE_KEYS = (
    "policy_class",
    "observation_space",
    "action_space",
    "stack_size",
    "env_description",
    "n_envs",
    "num_timesteps",
    "start_time",
    "ep_info_buffer",
    "ep_success_buffer",
    "normalization_statistics",
    "_total_timesteps",
    "_num_timesteps_at_start",
    "_current_progress_remaining",
    "_episode_num",
    "_last_episode_starts",
    "_n_updates",
)
#: The stored key of each ``RewardLearner`` attribute, in models that imitate.
REWARD_LEARNER_KEYS = {
    "alignment": "alignment",
    "_aligned_videos": "video_fingerprint",
    "_blank_padding": "blank_padding",
    "env_signature": "env_signature",
}
#: Attributes that a user or a subclass added, and the keys that ``save(exclude=...)`` omitted.
EXTRA, EXCLUDED = "_extra", "_excluded"
#: The entry that only checkpoints have, and its keys.
RUN = "_run"
RUN_KEYS = ("global", "envs", "replay", "random_episodes", "critic_loss_mean")
REWARD_MODEL_KEYS = (
    "space",
    "extractor_class",
    "extractor_kwargs",
    "discriminator_arch",
    "reward_form",
    "gradient_penalty",
    "penalty_form",
    "discriminator_flow",
    "gap",
    "blank_padding",
    "alignment",
    "color_count",
)


def check_keys(keys: Collection[str], expected: Collection[str], source: str, optional: Iterable[str] = ()) -> None:
    unknown, missing = set(keys) - set(expected), set(expected) - set(keys) - set(optional)
    for problem, names in (("has the unknown key", unknown), ("lacks the key", missing)):
        if names:
            raise ValueError(f"{source} {problem} {min(names)!r}. It was edited, or another class saved it.")
