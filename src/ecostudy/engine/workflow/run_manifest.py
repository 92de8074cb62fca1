"""The manifest of a finished run. Unlike the completion markers, it is part of a copy or clone.

outputs.txt lists the file names. outputs.sha256 has the hashes of the tables and PNGs, which users
may commit to git. local.sha256 has those of the other files, which change with every library
version.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.filesystem.atomic import write_text
from ecostudy.filesystem.manifest import FileHashes, compute_file_hash

_HEADING = "# Written by ecostudy, which replaces these files only while they have these hashes."
_ENTRY_PATTERN = re.compile(r"([0-9a-f]{64})  (.+)")
_PORTABLE_SUFFIXES = (".csv", ".md", ".tex", ".png")
_OUTPUT_PATTERN = re.compile(
    r"figures/[^/]+/[^/]+/[^/]+\.(png|pdf)"
    r"|results/[^/]+/[^/]+/(provenance\.json|[^/]+\.csv|parquet/[^/]+\.parquet"
    r"|tables/[^/]+\.(md|tex))"
)


class RunManifest:
    """Reads and writes outputs.txt, outputs.sha256 and local.sha256."""

    def __init__(self, run_paths: RunPaths) -> None:
        self._run_paths = run_paths
        self.names_file = run_paths.results / "outputs.txt"
        self._portable_file = run_paths.results / "outputs.sha256"
        self._local_file = run_paths.results / "local.sha256"
        self.files = [self._portable_file, self._local_file, self.names_file]

    def read_names(self) -> list[str] | None:
        """Return the lines of outputs.txt, or None unless it has the exact expected format."""
        lines = _read_lines(self.names_file)
        report_names = {path.as_posix() for path in self._run_paths.report_files}
        study_outputs = [line for line in lines if line not in report_names]
        if (
            report_names <= set(lines)
            and lines == sorted(set(lines))
            and all(map(self._is_output, study_outputs))
        ):
            return lines
        return None

    def _is_output(self, name: str) -> bool:
        return bool(_OUTPUT_PATTERN.fullmatch(name)) and self._run_paths.contains_path(Path(name))

    def read_output_hashes(self) -> FileHashes:
        """Return the hashes by file name in outputs.sha256 and local.sha256."""
        return {
            **(_read_checksum_file(self._portable_file) or {}),
            **(_read_checksum_file(self._local_file) or {}),
        }

    def lacks_hashes(self) -> bool:
        """Whether outputs.txt lists a finished run and outputs.sha256 is missing."""
        return self.read_names() is not None and not self._portable_file.exists()

    def hash_manifest_files(self) -> FileHashes:
        """Return the hashes of those of the three manifest files that have the expected format."""
        hashes_by_file = {
            path: _read_checksum_file(path) for path in (self._portable_file, self._local_file)
        }
        valid_files = [path for path, hashes in hashes_by_file.items() if hashes is not None]
        if self.read_names() is not None:
            valid_files.append(self.names_file)
        return {str(path): compute_file_hash(path) for path in valid_files}

    def write_files(self, hashes: FileHashes, names: Iterable[str]) -> None:
        """Write `hashes` to the two checksum files, and `names` to outputs.txt."""
        for path, is_portable in ((self._local_file, False), (self._portable_file, True)):
            entries = [
                f"{sha256}  {name}\n"
                for name, sha256 in sorted(hashes.items())
                if sha256 and name.endswith(_PORTABLE_SUFFIXES) == is_portable
            ]
            write_text(path, "".join([f"{_HEADING}\n", *entries]))
        write_text(self.names_file, "".join(f"{name}\n" for name in sorted(set(names))))


def _read_lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    return path.read_text(encoding="utf-8", errors="replace").splitlines()


def _read_checksum_file(path: Path) -> dict[str, str] | None:
    """Return the hashes by file name, or None if `path` is missing or has another format."""
    lines = _read_lines(path)
    entries = [_ENTRY_PATTERN.fullmatch(line) for line in lines[1:]]
    if lines[:1] != [_HEADING] or not all(entries):
        return None
    return {entry[2]: entry[1] for entry in entries if entry}
