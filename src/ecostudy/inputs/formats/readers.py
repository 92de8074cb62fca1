"""Detect the format of a table and read it: delimited text, xlsx, Parquet, MARK or DataFrame."""

import hashlib
import io
import re
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow.parquet
lazy from charset_normalizer import from_bytes

from ecostudy.errors import InputError
from ecostudy.inputs.formats.delimited import TextTable, read_delimited
from ecostudy.inputs.formats.header import HeaderScorer
from ecostudy.inputs.formats.mark import is_mark_file, read_mark
from ecostudy.inputs.formats.workbook import read_workbook
from ecostudy.inputs.parsing.cells import as_text
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.sheet import Sheet
from ecostudy.inputs.table.source import ReadOptions, TableSource, format_truncated_list
from ecostudy.provenance import InputFile

MAX_BYTES = 500_000_000  # of a file, or of a workbook after decompression

type TableLike = pd.DataFrame | str | PathLike[str]

_EXPORT_HINT = "export its table as CSV"
_UNSUPPORTED_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as .xlsx or .csv",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ": (
        "compressed, as .gz files and R's .rds and .RData are; unpack it, or use R's write.csv"
    ),
    rb"RD[XA]\d\n|X\n\0\0": "an R data file; save its table with write.csv",
    rb"%PDF": f"a PDF; {_EXPORT_HINT}",
    rb"SQLite format": f"an SQLite database or GeoPackage; {_EXPORT_HINT}",
    rb"\0\x01\0\0Standard (Jet|ACE)": f"an Access database; {_EXPORT_HINT}",
    rb"\$FL[23]": f"an SPSS file; {_EXPORT_HINT}",
    rb"<stata_dta>": f"a Stata file; {_EXPORT_HINT}",
    rb"\x89HDF|CDF[\x01\x02]": f"an HDF5 or NetCDF file; {_EXPORT_HINT}",
    rb"ARROW1": "a Feather file; save it as Parquet or CSV",
    rb"\x89PNG|\xff\xd8\xff|II\*\0": "an image, not a table",
    rb"\{\\rtf": "a rich text document; save it as plain text",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": f"a web page or XML; {_EXPORT_HINT}",
    rb'\s*(\[\s*)?\{\s*"': f"JSON; {_EXPORT_HINT}",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch them with git lfs pull",
}
_UNSUPPORTED_SUFFIXES = {
    ".pao": "a PRESENCE file; copy its detections into a spreadsheet under the headings y1, y2,"
    " …, with any covariates beside them, and export that as CSV",
    ".dbf": f"a dBase table; {_EXPORT_HINT}",
    ".shp": f"a shapefile; {_EXPORT_HINT}",
    ".sas7bdat": f"a SAS file; {_EXPORT_HINT}",
}


def read_table(
    data: TableLike,
    score_header: HeaderScorer,
    options: ReadOptions,
    sheet_option: str | None = None,
) -> Sheet:
    """Read a DataFrame or a file into a `Sheet`.

    `score_header` distinguishes the header from titles, by the column names that the analysis
    expects. `sheet_option` is the option that error messages suggest for selecting a worksheet, if
    it is not `sheet`.
    """
    if isinstance(data, pd.DataFrame):
        return _convert_frame(TableSource("the data frame", options), _copy_index_to_columns(data))
    if not isinstance(data, str | PathLike):
        raise InputError(f"expected a DataFrame or a file path, not a {type(data).__name__}")
    try:
        return _read_file(Path(data), score_header, options, sheet_option)
    except MemoryError:
        raise InputError(
            f"there is not enough memory to read {data}; remove the columns that are not needed"
        ) from None


def _read_file(
    path: Path, score_header: HeaderScorer, options: ReadOptions, sheet_option: str | None
) -> Sheet:
    """Dispatch on the file's signature and suffix, and record its SHA-256 digest."""
    content = _read_bytes(path)
    file = InputFile(str(path), str(path.absolute()), hashlib.sha256(content).hexdigest())
    source = TableSource(str(path), options, file, sheet_option=sheet_option)
    if content.startswith(b"PAR1"):
        return _convert_frame(source, _read_parquet(source, content))
    if content.startswith(b"PK\x03\x04"):
        return _convert_text_table(source, read_workbook(source, content, score_header, MAX_BYTES))
    descriptions = (
        description
        for signature, description in _UNSUPPORTED_SIGNATURES.items()
        if re.match(signature, content)
    )
    if description := next(descriptions, _UNSUPPORTED_SUFFIXES.get(path.suffix.lower())):
        raise InputError(f"{path} is {description}")
    content = _convert_to_utf8(source, content)
    if path.suffix.lower() == ".inp" or is_mark_file(content):
        return _convert_frame(source, read_mark(source, content.decode()))
    return _convert_text_table(source, read_delimited(source, content, score_header))


def _read_bytes(path: Path) -> bytes:
    """Read the file, rejecting one larger than `MAX_BYTES`."""
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            content = b"" if size > MAX_BYTES else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if max(len(content), size) > MAX_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_BYTES:,} bytes")
    return content


def _convert_to_utf8(source: TableSource, content: bytes) -> bytes:
    """Transcode UTF-8, UTF-16 or Windows-1252 `content` to UTF-8, and reject anything else."""
    if content.isascii() and b"\0" not in content:
        return content
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            f"{source.name} is not a CSV, TSV, xlsx or Parquet file; or if it is text, its"
            " encoding is the cause, and it should be saved as UTF-8"
        )
    source.has_legacy_encoding = not decoded.encoding.startswith("utf_8")
    return str(decoded).encode()


def _read_parquet(source: TableSource, content: bytes) -> pd.DataFrame:
    """Read a Parquet file, restore its categorical columns, and number its rows from 1."""
    try:
        frame = pd.read_parquet(io.BytesIO(content))
        metadata = pyarrow.parquet.read_schema(io.BytesIO(content)).pandas_metadata or {}
    except (OSError, ValueError) as error:
        raise InputError(f"{source.name} is not a readable Parquet file: {error}") from None
    # pandas reads a categorical column as plain values unless its categories are strings.
    categorical_names = [
        column["name"]
        for column in metadata.get("columns", [])
        if column["pandas_type"] == "categorical"
    ]
    if decoded_names := [
        name for name in frame if name in categorical_names and frame[name].dtype != "category"
    ]:
        frame = frame.astype(dict.fromkeys(decoded_names, "category"))
        source.add_note(
            f"The categories of {format_truncated_list(decoded_names)} are in ascending order,"
            " since Parquet keeps another order only for text; relevel() sets the reference."
        )
    return _copy_index_to_columns(frame).set_axis(range(1, len(frame) + 1))


def _copy_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy each named index level, such as the year, to a column."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if not names:
        return frame
    return frame.reset_index(names).set_axis(frame.index.to_flat_index().rename(None))


def _convert_frame(source: TableSource, frame: pd.DataFrame) -> Sheet:
    rows = frame.index.to_numpy()
    columns = [
        Column(as_text(name).strip(), values.array, rows, source) for name, values in frame.items()
    ]
    source.columns = [column.cells for column in columns]
    return Sheet(columns, rows, source)


def _convert_text_table(source: TableSource, table: TextTable) -> Sheet:
    columns = [
        Column(name, pd.arrays.ArrowExtensionArray(cells), table.lines, source)
        for name, cells in zip(table.header.names, table.columns, strict=True)
    ]
    source.columns = [column.cells for column in columns]
    return Sheet(columns, table.lines, source, table.header.is_present)
