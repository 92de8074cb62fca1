"""Atomic file writes, and readers and writers for JSON, Parquet and CSV."""

import errno
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import pandas as pd

TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{32}\.partial")  # see `write_atomically`
_FSYNC_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_FORMULA_PATTERN = re.compile(r"[=@\t\r]|[+-](?![\d.]*([eE][+-]?\d+)?$)")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is synced and renamed to `path` if the block succeeds.

    A crash therefore never leaves `path` partly written. Parent directories are created, and an
    `OSError` about the temporary file is raised again with `path` as its file name.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
        _sync_file(temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _sync_file(path: Path) -> None:
    """Flush `path` to storage. Without this, a power failure can leave a renamed file empty."""
    with path.open("r+b") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in _FSYNC_UNSUPPORTED:
                raise


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Write `value` atomically, as one line of JSON."""
    write_text(path, json.dumps(value, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_frames(directory: Path, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """Read `<name>.parquet` from `directory` for each of `names`."""
    return {name: pd.read_parquet(directory / f"{name}.parquet") for name in names}


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Write `frame` atomically, without its index and with 10 significant digits.

    A string that a spreadsheet would evaluate as a formula is escaped with a leading apostrophe.
    """

    def escape_formula(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA_PATTERN.match(value) else value

    frame = frame.rename(columns=escape_formula)
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            frame.isetitem(index, frame.iloc[:, index].map(escape_formula))
    with write_atomically(path) as temporary_path:
        frame.to_csv(temporary_path, index=False, float_format="%.10g", lineterminator="\n")
