"""The manifest of output files, and the staging directory for new ones.

A file is removed or replaced only if its hash shows that ecostudy wrote it, and never if it is an
input.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ecostudy.errors import InputError
from ecostudy.filesystem.atomic import write_atomically

_MAX_LISTED_CONFLICTS = 10  # in one error message

# File name → SHA-256. A name with None is listed without a hash, and matches no content.
FileHashes = Mapping[str, str | None]


def compute_file_hash(path: str | Path) -> str | None:
    """Return the SHA-256 hex digest of the file, or None if it is missing or is a directory."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError, IsADirectoryError, NotADirectoryError:
        return None


class OutputManifest:
    """The recorded hashes of output files, merged from `hash_mappings`.

    Files in `input_paths` are never removed or replaced, even if ecostudy wrote them.
    """

    def __init__(
        self, hash_mappings: Iterable[FileHashes], input_paths: Iterable[Path] = ()
    ) -> None:
        self.hashes: dict[Path, set[str]] = {}
        for hashes in hash_mappings:
            for name, expected_hash in hashes.items():
                self.hashes.setdefault(Path(name), set()).update(filter(None, [expected_hash]))
        self._input_paths = [path for path in input_paths if path.exists()]

    def is_unmodified(self, path: Path) -> bool:
        """Whether the file is not a symlink, and its content matches a recorded hash."""
        if path not in self.hashes or path.is_symlink() or not path.is_file():
            return False
        return compute_file_hash(path) in self.hashes[path]

    def is_modified(self, path: Path) -> bool:
        """Whether the file is an output, not an input, that no longer matches a recorded hash."""
        is_file = path.is_file() and not path.is_symlink()
        has_hash = bool(self.hashes.get(path))
        return has_hash and is_file and not self.is_unmodified(path) and not self.is_input(path)

    def is_input(self, path: Path) -> bool:
        return path.exists() and any(map(path.samefile, self._input_paths))

    def check_replaceable(self, paths: Iterable[Path], operation: str, remedy: str) -> None:
        """Raise an `InputError` unless all `paths` may be replaced.

        `operation` is the message's noun for what writes them, such as "run". `remedy` tells the
        user how to choose another output location.
        """
        reasons = {path: self._describe_conflict(path, operation) for path in sorted(set(paths))}
        conflicts = [f"{path} {reason}" for path, reason in reasons.items() if reason]
        if len(conflicts) == 1:
            raise InputError(f"{conflicts[0]}, and would be replaced; move it, or {remedy}")
        if conflicts:
            listed_conflicts = conflicts[:_MAX_LISTED_CONFLICTS]
            if len(conflicts) > _MAX_LISTED_CONFLICTS:
                listed_conflicts.append(f"and {len(conflicts) - _MAX_LISTED_CONFLICTS} more")
            heading = f"these files would be replaced; move them, or {remedy}:"
            raise InputError("\n  ".join([heading, *listed_conflicts]))

    def _describe_conflict(self, path: Path, operation: str) -> str | None:
        """Return the reason that the file must not be replaced, or None if it may be."""
        if self.is_input(path):
            return "is an input"
        if not os.path.lexists(path) or self.is_unmodified(path):
            return None
        if self.hashes.get(path):
            return "has been changed since ecostudy wrote it"
        if path in self.hashes:
            return "has no recorded hash to show that it is unedited"
        return f"is not from an earlier {operation}"

    def remove_unmodified(self, paths: Iterable[Path]) -> list[Path]:
        """Delete those of `paths` that are unmodified outputs and not inputs, and return them."""
        removed = [path for path in paths if self.is_unmodified(path) and not self.is_input(path)]
        for path in removed:
            path.unlink(missing_ok=True)
        return removed


class StagingDirectory:
    """A temporary directory that holds new files until their names and hashes are recorded."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_path(self, target: Path) -> Path:
        """Return the staging path for `target`, which is relative to the output directory."""
        return self._directory / target

    def compute_hashes(self) -> dict[str, str | None]:
        """Return the SHA-256 digest of each staged file, keyed by its relative POSIX path."""
        files = sorted(path for path in self._directory.rglob("*") if path.is_file())
        return {
            path.relative_to(self._directory).as_posix(): compute_file_hash(path) for path in files
        }

    def commit_files(self, names: Iterable[str], output_directory: Path) -> None:
        """Copy the staged files `names` into `output_directory`, each atomically."""
        # A rename would fail if `output_directory` is on another file system.
        for name in names:
            with write_atomically(output_directory / name) as temporary_path:
                shutil.copyfile(self._directory / name, temporary_path)


@contextmanager
def create_staging_directory(parent_directory: Path) -> Iterator[StagingDirectory]:
    """Yield a staging directory in `parent_directory`, and delete it on exit."""
    parent_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        yield StagingDirectory(Path(directory))
