"""State experts, scripted experts, and recording them."""

from claifo_sb3.experts.network import StateExpert
from claifo_sb3.experts.policies import list_bundled_experts, load_expert, make_policy
from claifo_sb3.experts.recording import record, record_episodes

__all__ = ["StateExpert", "list_bundled_experts", "load_expert", "make_policy", "record", "record_episodes"]
