"""The imitation reward: expert data, discriminators and their training."""
