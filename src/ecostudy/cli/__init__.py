"""The `ecostudy` command line: argument parsing and dispatch.

Omitted options are not passed on, so they take the defaults of the functions that receive them.
Heavy modules are imported lazily, so that `--help` loads neither NumPy nor pandas.
"""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from ecostudy.cli import census, occupancy
from ecostudy.errors import exit_on_input_error
from ecostudy.interface import use_command_line
from ecostudy.version import __version__
lazy from ecostudy.cli.run import run_workflow
lazy from ecostudy.cli.workflow import clean_results, initialise_project, print_plan, print_schema


def build_parser() -> argparse.ArgumentParser:
    """Build the parser. Each subcommand's destinations are the parameters of its handler."""
    parser = argparse.ArgumentParser(
        prog="ecostudy", description="Simulation studies and data analysis in statistical ecology."
    )
    parser.add_argument("--version", action="version", version=f"ecostudy {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, description: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(
            name, help=description, description=description, argument_default=argparse.SUPPRESS
        )

    census.add_options(add_command("census", "select a population model for yearly counts"))
    occupancy.add_options(add_command("occupancy", "fit an occupancy model to detections"))
    init_parser = add_command("init", "write a config and profiles to edit")
    init_parser.add_argument("directory", type=Path, metavar="DIR", help="the project directory")
    add_command(
        "run", "run the workflow; takes Snakemake's options, such as --cores and --configfile"
    )
    plan_parser = add_command("plan", "count the settings, fits and jobs that a config defines")
    clean_parser = add_command(
        "clean", "remove the shards that neither the config nor its last run needs"
    )
    for subparser in (plan_parser, clean_parser):
        subparser.add_argument(
            "--configfile", type=Path, metavar="FILE", help="default: config/config.yaml"
        )
        subparser.add_argument(
            "--config", "-C", nargs="+", metavar="KEY=VALUE", help="override keys; mappings merge"
        )
    plan_parser.add_argument("--settings", action="store_true", help="also list every setting")
    clean_parser.add_argument(
        "--dry-run", "-n", action="store_true", help="list the files without removing them"
    )
    schema_parser = add_command("schema", "print the config's JSON Schema")
    schema_parser.add_argument(
        "--markdown", action="store_true", help="print Markdown tables instead"
    )
    return parser


def main() -> None:
    """Run the subcommand in `sys.argv`. Invalid input prints one message and exits with 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if not sys.warnoptions:  # libraries' warnings are for developers, who can set PYTHONWARNINGS
        warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["run"]:  # Snakemake parses these arguments
        command, options = "run", {"options": sys.argv[2:]}
    else:
        options = vars(build_parser().parse_args())
        command = str(options.pop("command"))
        if hasattr(signal, "SIGPIPE"):  # exit without a traceback when piped into `head`
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        # The matrices are small, so BLAS threads would only add synchronisation overhead.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with exit_on_input_error(), use_command_line(sys.argv[1:]):
        _load_handler(command)(**options)


def _load_handler(command: str) -> Callable[..., None]:
    """Return the handler of `command`. A dict of handlers would resolve every lazy import."""
    match command:
        case "census":
            return census.run_census_command
        case "occupancy":
            return occupancy.run_occupancy_command
        case "init":
            return initialise_project
        case "run":
            return run_workflow
        case "plan":
            return print_plan
        case "clean":
            return clean_results
        case "schema":
            return print_schema
        case _:
            raise ValueError(f"no handler for command {command!r}")
