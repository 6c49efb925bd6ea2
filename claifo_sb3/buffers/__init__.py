"""Frame storage and the replay buffer."""
