"""``claifo demo``."""

from pathlib import Path

from claifo_sb3.cli.options import make_command_parser, parse_yaml_value
from claifo_sb3.common.files import require_new
from claifo_sb3.wrappers.validation import require_positive_int

DEFAULT_TASK = "HalfCheetah-v5"
# In a longer episode, this task's expert runs past the end of the floor's texture.
_DEFAULT_TASK_SETTINGS = (30_000, "background", {"size": 32, "max_episode_steps": 150})
_OTHER_TASK_SETTINGS: tuple[int, str, dict[str, int]] = (160_000, "full", {})


def main(arguments: list[str]) -> None:
    parser = make_command_parser("demo")
    parser.add_argument("--out", type=Path, default=Path("demo"))
    parser.add_argument("--task", default=DEFAULT_TASK, help="a task with a bundled expert, such as walker-walk")
    parser.add_argument(
        "--appearance", type=parse_yaml_value, help="of the videos; background for the default task, else full"
    )
    parser.add_argument("--steps", type=int, help="30000 for the default task, else 160000")
    parser.add_argument("--episodes", type=int, default=20, help="how many videos to record")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)
    steps, appearance, env_kwargs = _DEFAULT_TASK_SETTINGS if options.task == DEFAULT_TASK else _OTHER_TASK_SETTINGS
    if options.steps is not None:
        steps = require_positive_int("--steps", options.steps)
    require_new(options.out, options.overwrite)

    from claifo_sb3.experiments.demo import Demo

    demo = Demo(options.task, env_kwargs, options.appearance or appearance, options.seed)
    demo.run(steps, options.episodes, options.device, options.out)
