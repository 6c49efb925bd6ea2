"""The subcommands of ``claifo``, each implemented by the module of the same name."""

COMMANDS = {
    "demo": "record an expert in one appearance, and learn from those videos in another",
    "record": "record videos of an expert",
    "inspect": "check whether videos are compatible with an env",
    "train": "train from a YAML file, through RL Zoo",
    "enjoy": "run a trained agent, through RL Zoo",
    "sweep": "train every configuration with every seed, on Ray",
    "report": "write tables and learning curves from runs",
    "export": "write a policy as a file that runs without this package",
    "card": "write a model card, to share a model",
}
