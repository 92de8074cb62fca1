"""Completion markers, which record the files that a step wrote.

A marker's name is a digest of all the step's inputs, and it lists the step's files with their
hashes. The step is up to date only if that marker exists and every hash matches.
"""

import uuid
from pathlib import Path

from ecostudy.filesystem.atomic import read_json
from ecostudy.filesystem.manifest import FileHashes, compute_file_hash


def read_recorded_hashes(marker: Path) -> FileHashes:
    """Return the hashes by file name in `marker`; empty if it is missing or unreadable."""
    return _read_hashes(marker) or {}


def _read_hashes(marker: Path) -> FileHashes | None:
    try:
        return read_json(marker)["files"]
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None


def find_completion_marker(directory: Path, stem: str) -> Path:
    """Return a marker that starts with `stem` and whose hashes all match, or else an unused path.

    Snakemake runs the step if the returned path does not exist.
    """
    markers = sorted(directory.glob(f"{stem}*.json"))
    for path in markers:
        hashes = _read_hashes(path)
        if hashes is not None and all(
            compute_file_hash(name) == expected_hash for name, expected_hash in hashes.items()
        ):
            return path
    if markers:
        return directory / f"{stem}-{uuid.uuid4().hex[:8]}.json"
    return directory / f"{stem}.json"
