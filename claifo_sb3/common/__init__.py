"""Utilities that every other package shares: files, validation, observation spaces and ``VecEnv`` helpers."""
