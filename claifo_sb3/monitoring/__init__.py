"""Metrics, diagnostics and media for the logs."""
