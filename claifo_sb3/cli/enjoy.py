"""``claifo enjoy``."""

from pathlib import Path

from claifo_sb3.cli.zoo_options import make_zoo_parser, parse_zoo_arguments


def main(arguments: list[str]) -> None:
    parser = make_zoo_parser("enjoy", "a run directory, or the YAML file or bundled configuration that was trained")
    parser.add_argument("-f", "--folder", type=Path, default=Path("logs"), help="the log directory of `claifo train`")
    parser.add_argument("--exp-id", type=int, default=0, help="the run's number; by default the latest")
    parser.add_argument("--gif", type=Path, help="write the first episode here, as the agent observed it")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing GIF")
    options, zoo_arguments = parse_zoo_arguments(parser, arguments)
    if not (options.config or options.env or options.zoo_help):
        parser.error("name a configuration, such as walker-full, a run directory, or an env with --env")

    from claifo_sb3.experiments import launcher, zoo_adapter

    if options.zoo_help:
        return zoo_adapter.print_zoo_help("enjoy")
    launcher.play_agent(
        options.config,
        env_id=options.env,
        algo=options.algo,
        log_directory=options.folder,
        exp_id=options.exp_id,
        gym_packages=options.gym_packages,
        zoo_arguments=zoo_arguments,
        gif_path=options.gif,
        overwrite=options.overwrite,
    )
