"""The SB3 algorithms: ``CLAIfO``, its baselines and their base class."""
