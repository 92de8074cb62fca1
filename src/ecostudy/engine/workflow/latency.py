"""Wait for files that another node has written, as `--latency-wait` does for declared inputs.

A shared file system can show a node no file, or the previous version of a replaced one.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

from ecostudy.errors import InputError
from ecostudy.filesystem.manifest import compute_file_hash

# The environment variables through which a run informs its jobs.
PLAN_PATH_VARIABLE = "ECOSTUDY_PLAN"
PLAN_HASH_VARIABLE = "ECOSTUDY_PLAN_SHA256"
LATENCY_VARIABLE = "ECOSTUDY_LATENCY_WAIT"
_POLL_SECONDS = 0.5


def export_plan(path: Path, plan_json: str) -> None:
    """Pass the path and hash of the saved plan to jobs, through environment variables."""
    os.environ[PLAN_PATH_VARIABLE] = str(path)
    os.environ[PLAN_HASH_VARIABLE] = hashlib.sha256(plan_json.encode()).hexdigest()


def wait_for_plan(path: Path) -> Path:
    """Return `path` once it holds the plan of the run that started this job."""
    wait_for_files({path: os.environ.get(PLAN_HASH_VARIABLE)})
    return path


def wait_for_file(path: Path) -> Path:
    """Return `path` once it exists. For files whose name determines their content."""
    wait_for_files({path: None})
    return path


def wait_for_files(expected_hashes: Mapping[Path, str | None]) -> None:
    """Wait until each path exists and has its SHA-256. None accepts any content."""
    timeout = float(os.environ.get(LATENCY_VARIABLE, 0))
    deadline = time.monotonic() + timeout
    for path, expected_hash in expected_hashes.items():
        while not (compute_file_hash(path) == expected_hash if expected_hash else path.is_file()):
            if time.monotonic() >= deadline:
                problem = (
                    "is not the version that this run wrote" if path.exists() else "is missing"
                )
                raise InputError(
                    f"{path} {problem} after {timeout:g} s. If the file system is slow, raise"
                    " --latency-wait; otherwise another run or program has changed the file"
                )
            time.sleep(_POLL_SECONDS)
