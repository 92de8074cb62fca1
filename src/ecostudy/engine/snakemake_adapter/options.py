"""Find Snakemake's parsed options, and reject those that this workflow cannot support."""

import traceback
from argparse import Namespace
from types import FrameType

from snakemake_interface_executor_plugins.settings import SharedFSUsage

from ecostudy.engine.snakemake_adapter.internals import IncompatibleSnakemakeError, get_internal
from ecostudy.errors import InputError

_API_MODULE = "snakemake.api"
_REJECTED_OPTIONS = {
    "touch": "outputs are tied to the config and code by their contents, not by their dates, so"
    " they cannot be marked as current. A plain run computes only what has changed",
    "delete_all_output": "Snakemake does not know all of a run's files. `ecostudy clean` removes"
    " the shards that are not needed; to remove everything, delete the run's directories in"
    " results/ and figures/",
    "no_hooks": "the start hook takes the lock, checks the directory and saves the jobs' plan",
    "all_temp": "it would delete the shards and completion markers that the results depend on",
    "immediate_submit": "the tables and the report are made on the submitting node, once the"
    " cluster's jobs have ended",
    "default_storage_provider": "jobs read and write the shared working directory",
}


def find_options() -> Namespace | None:
    """Return the parsed options, with profiles applied, or None under Snakemake's Python API.

    A Snakefile is read before most options reach the workflow, and some never reach it, so they
    are taken from the outermost of Snakemake's stack frames that holds a `Namespace`.
    """
    frames = [frame for frame, _ in traceback.walk_stack(None) if _is_in_snakemake(frame)]
    if frames and frames[-1].f_globals["__name__"] == _API_MODULE:
        return None
    for frame in reversed(frames):
        for value in frame.f_locals.values():
            if isinstance(value, Namespace):
                return value
    raise IncompatibleSnakemakeError("the parsed command line")


def _is_in_snakemake(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "snakemake"


def check_options(options: Namespace) -> None:
    """Raise `InputError` if `options` includes one that the workflow cannot support."""
    for name, reason in _REJECTED_OPTIONS.items():
        if get_internal(options, name):
            raise InputError(f"--{name.replace('_', '-')} is rejected: {reason}")
    if get_internal(options, "executor") == "touch":
        raise InputError(f"--executor touch is rejected: {_REJECTED_OPTIONS['touch']}")
    if SharedFSUsage.INPUT_OUTPUT not in get_internal(options, "shared_fs_usage"):
        reason = _REJECTED_OPTIONS["default_storage_provider"]
        raise InputError(f"--shared-fs-usage without input-output is rejected: {reason}")


def drop_default_rate_limit(options: Namespace) -> None:
    """Remove Snakemake's default limit of 100 jobs a second.

    Runs never approach it, and its timers accumulate with every job until they saturate a core.
    """
    limit = get_internal(options, "max_jobs_per_timespan")
    if limit and (get_internal(limit, "max_jobs"), get_internal(limit, "timespan")) == (100, 1):
        options.max_jobs_per_timespan = None
