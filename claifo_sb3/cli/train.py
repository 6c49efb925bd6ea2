"""``claifo train``."""

from pathlib import Path

from claifo_sb3.cli.zoo_options import make_zoo_parser, parse_zoo_arguments


def main(arguments: list[str]) -> None:
    parser = make_zoo_parser("train", "a YAML file, or a bundled configuration such as walker-full")
    parser.add_argument("-conf", "--conf-file", help="the same as the first argument")
    parser.add_argument("-params", "--hyperparams", nargs="+", default=[], help="settings to override: key:value")
    parser.add_argument("--run-folder", type=Path, help="a new directory for this run, instead of a numbered one")
    parser.add_argument("--resume", type=Path, metavar="RUN_DIRECTORY", help="continue from a run's last checkpoint")
    parser.add_argument("--checkpoint-seconds", type=float, default=300, help="time between checkpoints")
    options, zoo_arguments = parse_zoo_arguments(parser, arguments)
    config_name = options.config or options.conf_file
    if options.resume and options.hyperparams:
        parser.error("--resume keeps the run's settings. To change them, use --trained-agent with --hyperparams")
    if not (config_name or options.env or options.resume or options.zoo_help):
        parser.error("name a configuration, such as walker-full, or an env with --env")

    from claifo_sb3.experiments import launcher, zoo_adapter

    if options.zoo_help:
        zoo_adapter.print_zoo_help("train")
    elif options.resume:
        launcher.resume_run(options.resume, zoo_arguments, options.checkpoint_seconds)
    else:
        launcher.train_agent(
            config_name,
            env_id=options.env,
            algo=options.algo,
            assignments=options.hyperparams,
            zoo_arguments=zoo_arguments,
            run_path=options.run_folder,
            checkpoint_seconds=options.checkpoint_seconds,
        )
