"""Record each job's time and memory.

A job writes a file of its own, since appends from several nodes to one file can be lost. The run
merges them into one table when it ends.
"""

import os
import uuid
from contextlib import suppress
from datetime import datetime

from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.engine.workflow.supervisor import JobUsage
from ecostudy.filesystem.atomic import write_text

_COLUMNS = (*JobUsage._fields, "step", "study", "part", "host")


def record_usage(
    run_paths: RunPaths, usage: JobUsage, step: str, study: str = "", part: str = ""
) -> None:
    """Save one job's row. `part` names its shard or partial summary, if it has one."""
    row = "\t".join(map(str, (*usage, step, study, part, os.uname().nodename)))
    with suppress(OSError):  # a full disk must not replace the job's own exit status and message
        write_text(run_paths.usage_rows / f"{uuid.uuid4().hex}.tsv", f"{row}\n")


def merge_usage(run_paths: RunPaths) -> None:
    """Move the saved rows, with any that a killed run left, into a new table among the logs."""
    paths = list(run_paths.usage_rows.glob("*.tsv"))
    if not paths:
        return
    rows = sorted(path.read_text(encoding="utf-8") for path in paths)
    table_path = run_paths.logs / f"usage-{datetime.now():%Y-%m-%dT%H%M%S.%f}.tsv"
    write_text(table_path, "".join(["\t".join(_COLUMNS), "\n", *rows]))
    for path in paths:
        path.unlink()
