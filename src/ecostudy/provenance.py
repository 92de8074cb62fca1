"""The provenance of a saved analysis: input files, options and the ecostudy version."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike, fspath
from typing import NamedTuple

lazy import numpy as np
lazy import pandas as pd

from ecostudy.interface import get_command_line
from ecostudy.version import __version__


class InputFile(NamedTuple):
    """A file that an analysis read."""

    name: str  # the path as the user passed it
    absolute_path: str
    sha256: str  # digest of the content at the time of reading


@dataclass(frozen=True)
class Provenance:
    """The inputs of one analysis. `options` holds every argument of the call, as JSON data."""

    files: tuple[InputFile, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)

    def add_files(self, files: Iterable[InputFile]) -> Provenance:
        """Return a copy with `files` appended."""
        return Provenance((*self.files, *files), self.options)

    def as_dict(self) -> dict[str, object]:
        """Return the value of `provenance` in result.json."""
        files = dict.fromkeys(self.files)
        return {
            "ecostudy_version": __version__,
            "inputs": [{"name": file.name, "sha256": file.sha256} for file in files],
            "options": self.options,
            "command": get_command_line(),
        }


def record_options(arguments: Mapping[str, object]) -> dict[str, object]:
    """Copy the `arguments` of a call as JSON data. A DataFrame is described by its shape."""
    return {str(name): _record_value(value) for name, value in arguments.items()}


def _record_value(value: object) -> object:
    """Convert `value` recursively to JSON data. Unsupported types become strings."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | Real):
        return value
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, pd.DataFrame):
        return f"DataFrame of {len(value):,} rows and {value.shape[1]:,} columns"
    if isinstance(value, Mapping):
        return record_options(value)
    if isinstance(value, list | tuple | set | range | np.ndarray | pd.Index | pd.Series):
        return [_record_value(item) for item in value]
    return str(value)
