"""YAML configurations, training through RL Zoo, run directories, sweeps and reports."""
