"""``claifo card``."""

from pathlib import Path

from claifo_sb3.cli.model_options import add_model_argument, get_model_path
from claifo_sb3.cli.options import make_command_parser


def main(arguments: list[str]) -> None:
    parser = make_command_parser("card")
    add_model_argument(parser)
    parser.add_argument("--out", type=Path, required=True, help="a Markdown file; the Hugging Face Hub shows README.md")
    options = parser.parse_args(arguments)
    model_path = get_model_path(options.model)

    from claifo_sb3.deployment.sharing import write_model_card
    from claifo_sb3.experiments.run_directory import RESULT_FILENAME

    result_path = model_path.with_name(RESULT_FILENAME)
    path = write_model_card(
        model_path, options.out, result_path=result_path if result_path.is_file() else None, overwrite=options.overwrite
    )
    print(f"Wrote {path}")
