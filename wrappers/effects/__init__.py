"""Wrappers that change rendered frames as real cameras and video editors do."""
