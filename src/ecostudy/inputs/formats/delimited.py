"""Read delimited text: detect the delimiter and header, then parse the body with Arrow."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ecostudy.inputs.formats.header import (
    HEAD_ROW_COUNT,
    Header,
    HeaderScorer,
    Row,
    check_row_width,
    drop_empty_rows,
    find_header,
    find_header_index,
)
from ecostudy.inputs.table.source import TableSource
from ecostudy.typing import Array

_LINE_END = re.compile(rb"\r\n?|\n")
_BLOCK_BYTES = 1 << 20  # bytes that Arrow parses at a time
_MAX_ARROW_COLUMNS = 1000  # Arrow reserves memory for columns × rows of a chunk, however few it has


class TextTable(NamedTuple):
    """A header, its columns as strings, and the 1-based line number of each row."""

    header: Header
    columns: list[pa.ChunkedArray]
    lines: Array


def read_delimited(source: TableSource, content: bytes, score_header: HeaderScorer) -> TextTable:
    """Parse the UTF-8 `content`, with the delimiter that best fits its first rows.

    Delimiters are ranked by whether they give a recognised header, then by whether that header has
    the modal width, then by the number of rows of that width. A body that Arrow cannot parse is
    read row by row with `csv`.
    """
    first_block = content[:_BLOCK_BYTES]

    def score_delimiter(delimiter: str) -> tuple[bool, bool, int]:
        rows = _iterate_rows(source, first_block, delimiter, strict=False)
        head = list(itertools.islice(rows, HEAD_ROW_COUNT))
        widths = Counter(len(row.cells) for row in head if len(row.cells) > 1)
        modal_width = max(widths, key=widths.__getitem__, default=1)
        header_index = find_header_index(head, score_header)
        has_modal_width = header_index is not None and len(head[header_index].cells) == modal_width
        return header_index is not None, has_modal_width, max(widths.values(), default=0)

    delimiter = max(
        [",", *(candidate for candidate in ";\t| " if candidate.encode() in first_block)],
        key=score_delimiter,
    )
    source.is_point_ambiguous = delimiter == ";"
    head = list(itertools.islice(_iterate_rows(source, content, delimiter), HEAD_ROW_COUNT))
    header = find_header(source, head, score_header, is_space_delimited=delimiter.isspace())
    first_row, width = head[header.body_start], len(header.names)
    body = _parse_with_arrow(content, delimiter, first_row, width)
    if body is None:
        rows = itertools.islice(_iterate_rows(source, content, delimiter), header.body_start, None)
        body = build_columns(source, rows, width)
    return TextTable(header, *body)


def _iterate_rows(
    source: TableSource, content: bytes, delimiter: str, strict: bool = True
) -> Iterator[Row]:
    """Yield the non-empty rows. Invalid quoting is an `InputError` only if `strict`."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", errors="replace")
    lines = map(str.strip, text) if delimiter == " " else text
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield from drop_empty_rows([Row(line, cells)])
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise source.build_error(f"invalid quoting ({error})", line) from None


def build_columns(
    source: TableSource, rows: Iterator[Row], width: int
) -> tuple[list[pa.ChunkedArray], Array]:
    """Return `width` string columns and the line numbers, checking the width of each row."""
    column_chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines = []
    while batch := list(itertools.islice(rows, 500)):
        lines.append(np.array([row.line for row in batch]))
        batch_cells = [check_row_width(source, row, width) for row in batch]
        for chunks, cells in zip(column_chunks, zip(*batch_cells, strict=True), strict=True):
            chunks.append(pa.array([cell or None for cell in cells], pa.string()))
    return [pa.chunked_array(chunks) for chunks in column_chunks], np.concatenate(lines)


def _parse_with_arrow(
    content: bytes, delimiter: str, first_row: Row, width: int
) -> tuple[list[pa.ChunkedArray], Array] | None:
    """Parse the body from `first_row` into `width` string columns and the line numbers.

    Empty rows are dropped. Returns None unless every other row is one line with as many cells as
    `first_row`.
    """
    line_ends = itertools.islice(_LINE_END.finditer(content), first_row.line - 1)
    start = max((end.end() for end in line_ends), default=0)
    if not width <= len(first_row.cells) <= _MAX_ARROW_COLUMNS or _is_padded(
        content, start, delimiter
    ):
        return None
    skipped_indices = []

    def skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
        skipped_indices.append(row.number - 1)
        return "error" if row.text.replace(delimiter, "").strip() else "skip"

    names = [str(index) for index in range(len(first_row.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_empty,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
            memory_pool=pa.system_memory_pool(),
        )
    except pa.ArrowInvalid:
        return None
    row_count = len(table) + len(skipped_indices)
    # Arrow reads the lines after an unbalanced quote as one cell, and raises no error.
    if content.find(b'"', start) >= 0 and row_count != _count_lines(content, start):
        return None
    if not all(_is_blank(column).all() for column in table.columns[width:]):
        return None
    lines = np.arange(first_row.line, first_row.line + row_count)
    if skipped_indices:
        lines = np.delete(lines, skipped_indices)
    empty_indices = np.flatnonzero(_is_blank(table.column(0)))
    for column in table.columns[1:]:
        if len(empty_indices):
            empty_indices = empty_indices[_is_blank(column.take(empty_indices))]
    if len(empty_indices) and empty_indices[0] == len(table) - len(empty_indices):
        table, lines = table[: empty_indices[0]], lines[: empty_indices[0]]
    elif len(empty_indices):
        table, lines = (
            table.take(np.delete(np.arange(len(table)), empty_indices)),
            np.delete(lines, empty_indices),
        )
    return table.columns[:width], lines


def _is_padded(content: bytes, start: int, delimiter: str) -> bool:
    """Whether spaces align the columns or precede a quote, which Arrow would parse as data."""
    if content.find(b" ", start) < 0:
        return False
    if delimiter != " ":
        return re.compile(re.escape(delimiter).encode() + b' +"').search(content, start) is not None
    padding_patterns = (b"  ", b"\n ", b"\r ", b" \n", b" \r", b"\t")
    return content.startswith(b" ", start) or any(
        content.find(pattern, start) >= 0 for pattern in padding_patterns
    )


def _count_lines(content: bytes, start: int) -> int:
    """Count the lines in `content` from the byte offset `start`."""
    line_end_count = content.count(b"\n", start) or content.count(b"\r", start)
    return line_end_count if content.endswith((b"\n", b"\r")) else line_end_count + 1


def _is_blank(column: pa.ChunkedArray) -> Array:
    return pc.utf8_is_space(column).fill_null(True).to_numpy()
