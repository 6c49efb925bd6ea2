"""RL Zoo configurations, found by name by ``claifo train``."""
