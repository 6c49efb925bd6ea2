"""``claifo inspect``."""

import os
import sys
from pathlib import Path

from claifo_sb3.alignment.inspection import inspect_videos
from claifo_sb3.cli.options import add_env_flags, get_env_kwargs, make_command_parser
from claifo_sb3.common.files import require_new
from claifo_sb3.envs import make_env


def main(arguments: list[str]) -> None:
    parser = make_command_parser("inspect")
    parser.add_argument("videos", nargs="+", help="files, directories, globs or datasets")
    parser.add_argument("--env", required=True, metavar="TASK", help="walker-walk, a Gymnasium id, ...")
    parser.add_argument("--out", type=Path, default=Path("inspect.png"))
    parser.add_argument("--seed", type=int, default=0, help="the training run's seed")
    add = parser.add_argument_group("videos").add_argument
    add("--dataset-camera", help="which of a dataset's cameras to read")
    add("--source-fps", type=float, help="the rate at which the frames were recorded, if the files' is wrong")
    add("--crop", type=int, nargs=4, metavar=("TOP", "LEFT", "HEIGHT", "WIDTH"), help="in the videos' pixels")
    add_env_flags(parser)
    options = parser.parse_args(arguments)
    require_new(options.out, options.overwrite)
    sys.path.append(os.getcwd())  # for module:EnvId
    source = {
        "path": options.videos,
        "camera": options.dataset_camera,
        "source_fps": options.source_fps,
        "crop": options.crop,
    }
    with make_env(options.env, **get_env_kwargs(options)) as env:
        inspection = inspect_videos(source, env, options.seed)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    inspection.create_figure().savefig(options.out, dpi=100)
    print(f"{inspection}\nWrote {options.out}")
