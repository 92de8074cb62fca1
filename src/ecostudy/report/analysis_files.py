"""Write an analysis into its output directory, replacing a previous one and no other file."""

import errno
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ecostudy.filesystem.atomic import read_json, write_csv, write_text
from ecostudy.filesystem.manifest import (
    FileHashes,
    OutputManifest,
    StagingDirectory,
    compute_file_hash,
    create_staging_directory,
)
from ecostudy.provenance import Provenance
from ecostudy.report.figures.axis_labels import AxisLabels
from ecostudy.report.presentation import Figure
from ecostudy.report.tables.latex import format_latex
from ecostudy.report.tables.table import Table
lazy from ecostudy.report.figures.style import save_figure

_RESULT_FILE = "result.json"
_HASHES_KEY = "ecostudy_files"


@dataclass(frozen=True)
class AnalysisFiles:
    """The files that an analysis saves in addition to its summary and its JSON data."""

    provenance: Provenance
    frames: Mapping[str, pd.DataFrame]  # CSV files, by name
    tables: Sequence[Table] = ()  # LaTeX files; tables of one name share a file
    figures: Sequence[Figure] = ()


def format_json(data: dict[str, Any]) -> str:
    """Serialise `data` as strict JSON. NaN or infinity raises `ValueError`."""
    return json.dumps(data, indent=1, allow_nan=False)


def save_analysis(
    directory: Path,
    summary: str,
    data: dict[str, Any],
    files: AnalysisFiles,
    labels: Mapping[str, str],
) -> None:
    """Write `summary`, `data` and `files` into `directory`, with `labels` applied to the figures.

    All files are first written to a staging directory on the same file system. The previous
    analysis is then replaced by renames, so a full disk or a rejected argument leaves it intact.
    """
    input_paths = [Path(file.absolute_path) for file in files.provenance.files]
    manifest = OutputManifest([_read_previous_hashes(directory)], input_paths)
    with _open_staging_directory(directory) as staging:
        write_text(staging.get_path(Path("summary.txt")), summary + "\n")
        _write_files(staging, files, AxisLabels(labels))
        hashes = staging.compute_hashes()
        write_text(staging.get_path(Path(_RESULT_FILE)), _format_result(data, hashes))
        names = [_RESULT_FILE, *hashes]
        manifest.check_replaceable(
            [directory / name for name in names], "analysis", "choose another directory"
        )
        # In this order, result.json lists every file present, whenever the process is killed.
        manifest.remove_unmodified(path for path in manifest.hashes if path.name != _RESULT_FILE)
        for name in names:
            staging.get_path(Path(name)).replace(directory / name)


@contextmanager
def _open_staging_directory(directory: Path) -> Iterator[StagingDirectory]:
    """Yield a staging directory inside `directory`, and name `directory` in any `OSError`."""
    try:
        with create_staging_directory(directory) as staging:
            yield staging
    except OSError as error:
        if error.errno == errno.EEXIST:
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory", str(directory)) from error
        raise OSError(error.errno, error.strerror or str(error), str(directory)) from error


def _write_files(staging: StagingDirectory, files: AnalysisFiles, labels: AxisLabels) -> None:
    """Write the CSV files, LaTeX tables and figures into `staging`."""
    for name, frame in files.frames.items():
        write_csv(staging.get_path(Path(f"{name}.csv")), frame)
    for name in dict.fromkeys(table.name for table in files.tables):
        texts = (format_latex(table) for table in files.tables if table.name == name)
        write_text(staging.get_path(Path(f"{name}.tex")), "\n".join(texts))
    for figure in files.figures:
        save_figure(partial(labels.draw_figure, figure.draw), staging.get_path(Path(figure.name)))
    labels.check_all_used()


def _format_result(data: dict[str, Any], hashes: FileHashes) -> str:
    """Return the text of result.json: `data`, and the SHA-256 hash of each file.

    The entry for result.json itself is the hash of its content without that entry.
    """
    self_hash = hashlib.sha256(format_json({**data, _HASHES_KEY: hashes}).encode()).hexdigest()
    return format_json({**data, _HASHES_KEY: {_RESULT_FILE: self_hash, **hashes}}) + "\n"


def _read_previous_hashes(directory: Path) -> FileHashes:
    """Read the hashes of the previous analysis in `directory`, keyed by path.

    Returns an empty mapping if result.json is absent or malformed. If it has been edited, its entry
    does not match the file, so the manifest treats it as modified.
    """
    result_path = directory / _RESULT_FILE
    try:
        data = read_json(result_path)
        hashes = dict(data[_HASHES_KEY])
        self_hash = hashes.pop(_RESULT_FILE)
        is_intact = result_path.read_bytes() == _format_result(data, hashes).encode()
        hashes_by_path = {
            str(directory / name): hashes[name] for name in hashes if Path(name).name == name
        }
    except OSError, ValueError, KeyError, TypeError:
        return {}
    return {
        **hashes_by_path,
        str(result_path): compute_file_hash(result_path) if is_intact else self_hash,
    }
