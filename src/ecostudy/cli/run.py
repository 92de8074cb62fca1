"""`ecostudy run`: execute the packaged Snakefile with Snakemake, in this process."""

import argparse
import os
from contextlib import chdir
from pathlib import Path

from ecostudy.cli.workflow import find_pipeline_directory
from ecostudy.engine.snakemake_adapter.command_line import parse_overrides, run_snakemake
from ecostudy.engine.workflow import interrupt
from ecostudy.errors import InputError
lazy from ecostudy.engine.design.config import load_config
lazy from ecostudy.engine.workflow.results_directory import check_writable


def run_workflow(options: list[str]) -> None:
    """Run Snakemake with the command-line `options`, and exit with status 1 if it fails."""
    interrupt.install_signal_handlers()
    try:
        has_succeeded = run_snakemake(_build_snakemake_arguments(options))
    finally:
        interrupt.exit_if_interrupted()  # takes precedence over any exception from the signal
    if not has_succeeded:
        raise SystemExit(1)


def _build_snakemake_arguments(options: list[str]) -> list[str]:
    """Validate `options`, and prepend the Snakefile and the default cores and profile."""
    parser = argparse.ArgumentParser(prog="ecostudy run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", type=Path, nargs="+", default=())
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--config", "-C", nargs="*", default=())
    parser.add_argument("--help", "-h", "--version", action="store_true")
    for names in (("--workflow-profile",), ("--profile",), ("--cores", "-c", "--jobs", "-j")):
        parser.add_argument(*names, nargs="?", const="all")
    parsed = parser.parse_known_args(options)[0]
    # Validate the config here: Snakemake's loader has no size limits and reports no line numbers.
    if len(parsed.configfile) > 1:
        raise InputError("--configfile takes one file, so a target such as `ibex` goes before it")
    if parsed.configfile:
        path = parsed.configfile[0].absolute()
        with chdir(parsed.directory if parsed.directory.is_dir() else "."):
            load_config(Path(os.path.relpath(path)), parse_overrides(parsed.config))
    if not parsed.help:
        check_writable([parsed.directory / ".snakemake"])
    defaults = ["--snakefile", str(find_pipeline_directory() / "Snakefile")]
    if not parsed.cores and not parsed.profile:
        defaults += ["--cores", "all"]
    if not parsed.workflow_profile:
        project_profile = parsed.directory / "profiles/default"
        profile = (
            project_profile
            if project_profile.is_dir()
            else find_pipeline_directory() / "profiles/default"
        )
        defaults += ["--workflow-profile", str(profile.absolute())]
    return [*defaults, *options]
