"""The keywords of ``make_env``, grouped by what they affect."""

#: How a scene becomes a frame. Videos should be recorded with the agent's values.
RENDER_KEYWORDS = ("size", "camera", "renderer", "shadows")
#: The visual mismatch.
MISMATCH_KEYWORDS = ("appearance", "frame_mismatch")
#: What the agent observes. ``record`` does not take these.
OBSERVATION_KEYWORDS = ("frame_stack", "sensors", "grayscale", "policy_camera", "render_mode")
#: Steps, episodes and rewards.
EPISODE_KEYWORDS = ("action_repeat", "max_episode_steps", "reward")
#: Every keyword of the built-in tasks.
ENV_KEYWORDS = (*MISMATCH_KEYWORDS, *RENDER_KEYWORDS, *OBSERVATION_KEYWORDS, *EPISODE_KEYWORDS)
