"""Call Snakemake's command line in this process."""

import io
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any

lazy from snakemake.cli import args_to_api, parse_args, parse_config
lazy from snakemake.exceptions import print_exception

from ecostudy.engine.snakemake_adapter.internals import get_internal
from ecostudy.errors import InputError
lazy from ecostudy.engine.snakemake_adapter.log_events import ProgressHandler

# Options that ask for Snakemake's own terminal output, in place of the progress bar.
_OUTPUT_OPTIONS = ("verbose", "printshellcmds", "debug_dag", "dryrun", "quiet", "logger")
_USAGE_ERROR_STATUS = 2


def parse_overrides(entries: Sequence[str]) -> dict[str, Any]:
    """Parse the `KEY=VALUE` entries of `--config` as Snakemake does."""
    if not entries:
        return {}
    try:
        return parse_config(entries)
    except ValueError:
        raise InputError(f"--config takes KEY=VALUE pairs, not {' '.join(entries)!r}") from None


def run_snakemake(arguments: list[str]) -> bool:
    """Run Snakemake with the command-line `arguments`, and return whether it succeeded."""
    sys.argv = ["snakemake", *arguments]
    parser, options = _parse_arguments(arguments)
    shows_progress = not any(get_internal(options, name) for name in _OUTPUT_OPTIONS)
    # `WorkflowAdapter.show_progress` installs it, once Snakemake has set up its own handlers.
    handler = options.ecostudy_progress_handler = ProgressHandler() if shows_progress else None
    try:
        succeeded = args_to_api(options, parser)
    except Exception as error:
        print_exception(error)
        return False
    if handler:
        handler.finish_run(succeeded)
    return succeeded


def _parse_arguments(arguments: list[str]) -> tuple[ArgumentParser, Namespace]:
    """Parse `arguments` without printing the profiles' names or the full usage text."""
    captured = io.StringIO()
    try:
        with redirect_stderr(captured):
            return parse_args(arguments)
    except SystemExit as request:
        if request.code == _USAGE_ERROR_STATUS:
            raise InputError(captured.getvalue().rpartition("error: ")[2].strip()) from None
        if request.code in (None, 0, 1):  # --help, or a bad profile; not a signal
            sys.stderr.write(captured.getvalue())
        raise
    except Exception as error:
        raise InputError(str(error)) from None
