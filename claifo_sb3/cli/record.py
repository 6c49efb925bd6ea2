"""``claifo record``."""

import os
import sys
from pathlib import Path

from claifo_sb3.cli.options import add_env_flags, get_env_kwargs, make_command_parser
from claifo_sb3.common.files import require_new
from claifo_sb3.envs.keywords import MISMATCH_KEYWORDS, RENDER_KEYWORDS
from claifo_sb3.experts import record, record_episodes


def main(arguments: list[str]) -> None:
    parser = make_command_parser("record")
    parser.add_argument("task", help="walker-walk, metaworld-drawer-open, a Gymnasium id, ...")
    parser.add_argument("--out", type=Path, default=Path("videos"))
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--expert", help="an SB3 .zip, an .npz, module:function or random; by default the bundled one")
    source.add_argument("--train-steps", type=int, help="first train a state expert, and save it beside --out")
    parser.add_argument("--crf", type=int, help="compress lossily, so that browsers play the files; 23 is usual")
    parser.add_argument("--fps", type=float, help="by default one frame for each simulator step")
    parser.add_argument("--seconds", type=float, help="keep only this much of each episode")
    add_env_flags(parser, with_sensors=False)
    options = parser.parse_args(arguments)
    directory = options.out.expanduser()
    require_new(directory, options.overwrite)
    sys.path.append(os.getcwd())  # for module:function and module:EnvId

    expert, env_kwargs = options.expert, get_env_kwargs(options)
    if options.train_steps is not None:
        from claifo_sb3.experts.training import train_expert  # only training needs torch

        weights_path = directory.absolute().with_name(f"{directory.absolute().name}-expert.npz")
        require_new(weights_path, options.overwrite)
        # Report invalid arguments before training.
        next(record_episodes(options.task, 1, expert="random", **env_kwargs | {"max_episode_steps": 1}))
        task_kwargs = {k: v for k, v in env_kwargs.items() if k not in (*MISMATCH_KEYWORDS, *RENDER_KEYWORDS)}
        action_repeat = task_kwargs.pop("action_repeat", None)
        expert = train_expert(options.task, options.train_steps, action_repeat, options.seed, **task_kwargs)
        expert.save(weights_path)
        print(f"Saved the expert as {weights_path}. Record it again with --expert.")
    settings = {name: getattr(options, name) for name in ("episodes", "seed", "crf", "fps", "seconds", "overwrite")}
    manifest = record(options.task, directory, expert=expert, **settings, **env_kwargs)
    print(f"Recorded {len(manifest['videos'])} episodes into {directory}. Mean return: {manifest['mean_return']:.1f}")
