"""``claifo export``."""

import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from claifo_sb3.cli.model_options import add_model_argument, get_model_path
from claifo_sb3.cli.options import make_command_parser


def _import_object(reference: str) -> tuple[str, Any]:
    try:
        value = pkgutil.resolve_name(reference)
        return value.__name__, value
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f"--custom-objects {reference!r} is not an importable MODULE:NAME: {error}.") from error


def main(arguments: list[str]) -> None:
    parser = make_command_parser("export")
    add_model_argument(parser)
    parser.add_argument("--out", type=Path, required=True, help="a .pt2 file for torch.export, or an .onnx file")
    parser.add_argument(
        "--custom-objects",
        nargs="+",
        default=[],
        metavar="MODULE:NAME",
        help="your own classes and functions that the model uses, such as my_models:make_backbone",
    )
    options = parser.parse_args(arguments)
    model_path = get_model_path(options.model)

    from claifo_sb3.deployment.export import export_policy

    sys.path.append(os.getcwd())
    custom_objects = dict(map(_import_object, options.custom_objects))
    print(f"Wrote {export_policy(model_path, options.out, overwrite=options.overwrite, custom_objects=custom_objects)}")
