"""Runs trained policies outside their env and outside this package."""
