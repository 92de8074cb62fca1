"""Read Excel workbooks. Each cell is converted to the text that a CSV export would contain."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

lazy import openpyxl

from ecostudy.errors import InputError
from ecostudy.inputs.formats.delimited import TextTable, build_columns
from ecostudy.inputs.formats.header import (
    HEAD_ROW_COUNT,
    HeaderScorer,
    Row,
    drop_empty_rows,
    find_header,
    find_header_index,
)
from ecostudy.inputs.parsing.cells import UNCALCULATED, as_text
from ecostudy.inputs.table.source import TableSource
from ecostudy.interface import format_option


def read_workbook(
    source: TableSource, content: bytes, score_header: HeaderScorer, max_bytes: int
) -> TextTable:
    """Read one worksheet of an .xlsx file whose decompressed size is at most `max_bytes`."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            raise InputError(
                f"{source.name} exceeds the limit of {max_bytes:,} bytes when unpacked"
            )
        if "xl/workbook.xml" not in archive.namelist():
            description = "a zip archive; unpack it"
            if "content.xml" in archive.namelist():
                description = "an OpenDocument file; save it as .xlsx or .csv"
            elif "[Content_Types].xml" in archive.namelist():
                description = (
                    "an Office file, but no .xlsx workbook; save its table as .xlsx or .csv"
                )
            raise InputError(f"{source.name} is {description}")
        # openpyxl warns of styles and extensions that it would drop on saving. A cell that it
        # cannot convert becomes #VALUE!, which is rejected if its column is used.
        with warnings.catch_warnings(action="ignore"):
            workbook = _open_workbook(content, data_only=True)
            title = _select_worksheet(source, workbook, score_header)
            rows = list(
                _iterate_rows(
                    workbook[title], _find_uncalculated_cells(archive, content, workbook[title])
                )
            )
    except InputError, MemoryError:
        raise
    except Exception as error:  # openpyxl propagates many exception types from its parsers
        raise InputError(f"{source.name} is not a readable .xlsx workbook: {error}") from None
    if len(workbook.worksheets) > 1:
        source.name += f", sheet {title}"
    width = max((row.width for row in rows), default=0)
    padded_rows = (Row(line, (cells + [""] * width)[:width]) for line, cells in rows)
    head = list(itertools.islice(padded_rows, HEAD_ROW_COUNT))
    header = find_header(source, head, score_header, is_space_delimited=False)
    body = itertools.chain(head[header.body_start :], padded_rows)
    return TextTable(header, *build_columns(source, body, len(header.names)))


def _open_workbook(content: bytes, data_only: bool) -> Any:
    """Open the workbook read-only. With `data_only`, formula cells give their stored values."""
    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
    for worksheet in workbook.worksheets:
        worksheet.reset_dimensions()  # some programs record a wrong size
    return workbook


def _select_worksheet(source: TableSource, workbook: Any, score_header: HeaderScorer) -> str:
    """Return the title of the worksheet to read, or raise an `InputError` if it is ambiguous.

    Without the `sheet` option, the candidates are the worksheets with a recognised header, or else
    the non-empty ones.
    """
    heads = {
        worksheet.title: list(itertools.islice(_iterate_rows(worksheet, set()), HEAD_ROW_COUNT))
        for worksheet in workbook.worksheets
    }
    if (name := source.options.sheet) is not None:
        titles = [title for title in heads if title.casefold() == name.casefold()]
    else:
        titles = [
            title
            for title, head in heads.items()
            if find_header_index(head, score_header) is not None
        ]
        titles = titles or [title for title, head in heads.items() if head] or list(heads)[:1]
    if len(titles) != 1:
        raise source.build_error(
            f"choose a sheet with {source.sheet_option or format_option('sheet')}:"
            f" {', '.join(titles or heads)}"
        )
    return titles[0]


def _find_uncalculated_cells(
    archive: zipfile.ZipFile, content: bytes, worksheet: Any
) -> set[tuple[int, int]]:
    """Return the 1-based (row, column) of each formula that has no stored value."""
    member_names = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
    if not any(re.search(rb"<(\w+:)?f[ >]", archive.read(name)) for name in member_names):
        return set()
    formulas = _open_workbook(content, data_only=False)[worksheet.title]
    results = {
        (formula_cell.row, formula_cell.column): ""
        if value_cell.data_type == "str"
        else value_cell.value
        for row_pair in zip(formulas.iter_rows(), worksheet.iter_rows(), strict=True)
        for formula_cell, value_cell in zip(*row_pair, strict=True)
        if formula_cell.data_type == "f"
    }
    # Some libraries store 0 for every formula, and set a flag to recalculate on load.
    is_recalculated_on_load = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    if is_recalculated_on_load and all(result in (0, None) for result in results.values()):
        return set(results)
    return {coordinates for coordinates, result in results.items() if result is None}


def _iterate_rows(worksheet: Any, uncalculated: set[tuple[int, int]]) -> Iterator[Row]:
    """Yield the non-empty rows as text, with `UNCALCULATED` in the `uncalculated` cells."""
    for line, cells in enumerate(worksheet.iter_rows(), start=1):
        texts = [
            UNCALCULATED if (line, column) in uncalculated else _format_cell(cell)
            for column, cell in enumerate(cells, start=1)
        ]
        yield from drop_empty_rows([Row(line, texts)])


def _format_cell(cell: Any) -> str:
    """Convert a cell to text, with durations as h:mm:ss and percent formats applied."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # In a number format, a quoted or escaped % is a literal; any other multiplies by 100.
    if cell.data_type == "n" and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or ""):
        return f"{100 * value:.15g}%"
    return as_text(value)
