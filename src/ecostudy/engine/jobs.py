"""The command that the rules run: `python -m ecostudy.engine.jobs STEP NAME [ARGUMENT ...]`.

The step runs in a child process. The parent reports a crash, and records time and memory.
"""

import gc
import os
import sys
from functools import partial

from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.engine.workflow.supervisor import run_supervised
from ecostudy.engine.workflow.usage import record_usage
lazy from ecostudy.engine.workflow.steps import run_step

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _run_child(step: str, run_paths: RunPaths, arguments: tuple[str, ...]) -> None:
    """Import and run the step. The import must follow the fork, since libraries start threads."""
    # Collect rarely: a job is short, and most of its objects belong to imported modules.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    run_step(step, run_paths, *arguments)
    gc.freeze()  # skips the garbage collection at interpreter shutdown


def main(step: str, run_name: str, *arguments: str) -> int:
    """Run `step` of the run named `run_name`, and return its exit status."""
    run_paths = RunPaths(run_name)
    usage = run_supervised(partial(_run_child, step, run_paths, arguments))
    record_usage(run_paths, usage, step, *arguments[:2])
    return usage.exit_status


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # the child has run the exit handlers
