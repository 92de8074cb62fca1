"""Tables of formatted cells, and their plain-text and Markdown renderers."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tabulate import tabulate
lazy import pandas as pd

from ecostudy.report.formatting import MISSING, format_identifier, format_level

MAX_ROWS, MAX_COLUMNS = 500, 41


@dataclass
class Table:
    """A table of formatted cells. All text is plain text, which each output format escapes.

    A table is truncated to 500 rows and 41 columns, and its caption then says so.

    Parameters
    ----------
    name : str
        The file name, without a suffix. Tables with the same name share a file.
    caption : str
        Shown above the table.
    header : list of str
        The column headings.
    rows : list of list of str
        The cells, one list per row.
    stub : int, default 1
        The number of leading columns that are row labels.
    groups : list of str, optional
        A group heading above each column. Adjacent equal headings are merged.
    printed : Table, optional
        The paper's version, which the report shows beside this one.
    data : str, optional
        The name of the summary that holds the values. Defaults to `name`.
    part : str, default ""
        Distinguishes tables with the same name, so that the scorecard can link to one.
    """

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    stub: int = 1
    groups: list[str] | None = None
    printed: Table | None = None
    data: str | None = None
    part: str = ""

    def __post_init__(self) -> None:
        if len(self.rows) > MAX_ROWS:
            self.caption += f" The first {MAX_ROWS} of {len(self.rows):,} rows; the CSVs hold all."
            self.rows = self.rows[:MAX_ROWS]
        if len(self.header) > MAX_COLUMNS:
            self.caption += f" The first {MAX_COLUMNS} columns; the CSVs hold all."
            self.header, self.groups = (
                self.header[:MAX_COLUMNS],
                self.groups and self.groups[:MAX_COLUMNS],
            )
            self.rows = [row[:MAX_COLUMNS] for row in self.rows]


def tabulate_frame(
    name: str, caption: str, frame: pd.DataFrame, stub: int = 1, data: str | None = None
) -> Table:
    """Build a `Table` from the cells of `frame`, with floats to 10 significant figures."""
    rows = [[format_level(cell) for cell in row] for row in frame.itertuples(index=False)]
    return Table(
        name, caption, [format_identifier(str(column)) for column in frame], rows, stub, data=data
    )


def build_crosstab(
    name: str,
    caption: str,
    frame: pd.DataFrame,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[str],
    headings: dict[str, str] | None = None,
    data: str | None = None,
) -> Table:
    """Pivot `cells`, one per row of `frame`, into a `Table`.

    `rows` names the row factors, and `columns` one or two column factors. `headings` maps a row
    factor to its heading, or the last column factor to a prefix for its levels.
    """
    headings = headings or {}

    def format_keys(factors: Sequence[str]) -> list[tuple[str, ...]]:
        return list(zip(*(map(format_level, frame[factor]) for factor in factors), strict=True))

    row_keys, column_keys = format_keys(rows), format_keys(columns)
    cells_by_key = dict(zip(zip(row_keys, column_keys, strict=True), cells, strict=True))
    outer_levels = list(dict.fromkeys(key[0] for key in column_keys))
    column_keys = sorted(
        dict.fromkeys(column_keys), key=lambda key: outer_levels.index(key[0]) * (len(key) > 1)
    )
    return Table(
        name,
        caption,
        [headings.get(factor, format_identifier(factor)) for factor in rows]
        + [headings.get(columns[-1], "") + key[-1] for key in column_keys],
        [
            [*row, *(cells_by_key.get((row, key), MISSING) for key in column_keys)]
            for row in dict.fromkeys(row_keys)
        ],
        len(rows),
        [""] * len(rows) + [key[0] for key in column_keys] if len(columns) > 1 else None,
        data=data,
    )


def find_group_spans(groups: Sequence[str]) -> list[tuple[str, int]]:
    """Run-length encode `groups` as (heading, column count) pairs."""
    return [(text, len(list(run))) for text, run in itertools.groupby(groups)]


def _flatten_header(table: Table) -> list[str]:
    """Prefix each column heading with its group heading."""
    groups = table.groups or [""] * len(table.header)
    return [", ".join(filter(None, pair)) for pair in zip(groups, table.header, strict=True)]


def _get_alignments(table: Table) -> list[str]:
    return ["left"] * table.stub + ["right"] * (len(table.header) - table.stub)


def format_text(table: Table) -> str:
    """Render `table` as plain text for a terminal."""
    align = _get_alignments(table) if table.rows else None
    body = tabulate(table.rows, _flatten_header(table), colalign=align, disable_numparse=True)
    return f"{table.caption}\n{body}"


def format_markdown(table: Table) -> str:
    """Render `table` as a Markdown pipe table, with special characters escaped."""

    def escape_text(text: str) -> str:
        special_pattern = r"[\\`*\[\]<>|&$#~]|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(special_pattern, r"\\\g<0>", " ".join(text.split()))

    body = tabulate(
        [[escape_text(cell) for cell in row] for row in table.rows],
        [escape_text(text) for text in _flatten_header(table)],
        tablefmt="pipe",
        colalign=_get_alignments(table) if table.rows else None,
        disable_numparse=True,
    )
    return f"{escape_text(table.caption)}\n\n{body}\n"
