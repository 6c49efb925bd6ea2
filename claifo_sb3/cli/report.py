"""``claifo report``."""

from pathlib import Path

from claifo_sb3.cli.options import make_command_parser, parse_yaml_value
from claifo_sb3.common.files import require_new


def main(arguments: list[str]) -> None:
    parser = make_command_parser("report")
    parser.add_argument("runs", nargs="+", help="directories of `claifo train` or `claifo sweep`")
    parser.add_argument("--out", type=Path, default=Path("report"), help="the output directory")
    parser.add_argument("--latents", action="store_true", help="also plot each finished run's latent space")
    parser.add_argument("--source", type=parse_yaml_value, help="the videos' appearance, if the configuration lacks it")
    options = parser.parse_args(arguments)
    require_new(options.out, options.overwrite)

    from claifo_sb3.experiments.report import find_results, load_results, write_report

    print(write_report(load_results(options.runs), options.out))
    if options.latents:
        from claifo_sb3.experiments.latents import write_latent_plots

        write_latent_plots(find_results(options.runs), options.source, options.out)
    print(f"Wrote {options.out}")
