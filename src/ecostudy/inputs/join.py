"""Left-join covariates from another table to the rows of the main table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.inputs.formats.header import HeaderScorer
from ecostudy.inputs.formats.readers import TableLike, read_table
from ecostudy.inputs.parsing import cells
from ecostudy.inputs.parsing.spelling import normalise_text
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.sheet import MAX_SEARCHED_COLUMNS, Sheet, combine_keys
from ecostudy.inputs.table.source import ReadOptions, format_truncated_list
from ecostudy.interface import format_option
from ecostudy.typing import Array
from ecostudy.validation import as_list, check_string

type JoinSpec = TableLike | Sequence[TableLike] | Mapping[str, TableLike]


class JoinedTable(NamedTuple):
    """A table to join, with its optional name."""

    data: TableLike
    matrix_name: str | None  # the covariate's name, if the table has one column of it per visit


class _JoinKey(NamedTuple):
    """A key column of the main table, and the corresponding column of the joined table."""

    main: Column
    other: Column


def parse_joins(joins: JoinSpec) -> list[JoinedTable]:
    """Normalise `joins` to a list of tables.

    A table is named by its key in a mapping, or by a string NAME=FILE that is not an existing path.
    """
    tables = []
    for item in as_list(joins):
        if isinstance(item, Mapping):
            tables += [
                JoinedTable(data, check_string("a name in join", key)) for key, data in item.items()
            ]
        elif (
            isinstance(item, str)
            and (match := re.fullmatch(r"([\w.]+)=(.+)", item))
            and not Path(item).exists()
        ):
            tables.append(JoinedTable(match[2], match[1]))
        else:
            tables.append(JoinedTable(item, None))
    return tables


def read_joined_table(
    data: TableLike,
    score_header: HeaderScorer,
    options: ReadOptions,
    matrix_name: str | None = None,
) -> Sheet:
    """Read a table to join. A path may end in a worksheet name, as in book.xlsx:sites."""
    sheet_name = None
    path = fspath(data) if isinstance(data, str | PathLike) else ""
    if match := re.fullmatch(r"(.+\.xls[xm]):(.+)", path, re.IGNORECASE):
        data, sheet_name = match.groups()
    table = read_table(
        data, score_header, replace(options, sheet=sheet_name), format_option("join", "FILE:SHEET")
    )
    if isinstance(data, pd.DataFrame):
        table.source.name = "the joined data frame"
    if not table.has_header and matrix_name is None:
        raise table.build_error("a joined file needs a header row that names its columns")
    table.source.matrix_name = matrix_name
    return table


def join_sheets(
    main: Sheet,
    other: Sheet,
    site_keys: Sequence[str],
    secondary_keys: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    key_option: str = "site",
) -> Sheet:
    """Append the columns of `other` to `main`, matching rows by key or else by position.

    The keys are the `site_keys` that both tables have and, if there are any, the `secondary_keys`
    that both have. `aliases` maps a key to its alternative names in `other`. The columns of a named
    table get its name as a prefix. `key_option` is the option that sets `site_keys`, for error
    messages.
    """
    other.source.reject_malformed_rows(other.rows)

    def find_key(name: str) -> _JoinKey | None:
        column = main.find_column(name)
        names = [*(aliases or {}).get(name, ()), name]
        match = next(filter(None, map(other.find_column, names)), None)
        if column and not match and name in site_keys:
            return _find_key_by_values(column, other)
        return _JoinKey(column, match) if column and match else None

    keys = list(filter(None, map(find_key, site_keys)))
    if not any(map(main.find_column, site_keys)) and _has_unique_values(main.columns[0]):
        keys = list(filter(None, [_find_key_by_values(main.columns[0], other)]))
    if keys:
        keys += filter(
            None,
            (find_key(name) for name in dict.fromkeys(secondary_keys) if name not in site_keys),
        )
    prefix = other.source.matrix_name
    key_names = {key.main.name.casefold() for key in keys}
    key_names |= {key.other.name.casefold() for key in keys if prefix}
    added_columns = [
        column
        for column in other.columns
        if column.name and column.name.casefold() not in key_names
    ]
    if keys:
        row_indices = _match_rows(main, other, keys)
        added_columns = [column.take_rows(row_indices) for column in added_columns]
    else:
        _check_row_alignment(main, other, site_keys, key_option)
    main_columns = {column.name.casefold(): column for column in main.columns}

    def is_copy(column: Column) -> bool:
        original = main_columns.get(column.name.casefold())
        # A named table has the same headings as the detections, so only ID columns can be copies.
        if original is None or (prefix and not _has_unique_values(original)):
            return False
        return _has_equal_values(original, column)

    added_columns = [column for column in added_columns if not is_copy(column)]
    if prefix:
        added_columns = [
            replace(column, name=f"{prefix}.{column.name}") for column in added_columns
        ]
    return replace(
        main,
        columns=main.columns + added_columns,
        joined_sources=(*main.joined_sources, other.source),
    )


def _has_unique_values(column: Column) -> bool:
    return len(column.levels.texts) == len(column.rows)


def _find_key_by_values(column: Column, other: Sheet) -> _JoinKey | None:
    """Find the column of `other` that contains over half of the IDs in `column`.

    Numeric IDs are not matched by value, because any column of row numbers would contain them. If
    several columns match, the one named like `column` is used; otherwise an `InputError` is raised.
    """
    if (
        column.plain_numbers is not None
        or cells.match_pattern(column.text_sample, cells.ANY_NUMBER).all()
    ):
        return None
    ids = set(map(normalise_text, column.levels.texts.to_pylist()))
    matches = []
    for candidate in other.columns[:MAX_SEARCHED_COLUMNS]:
        if candidate.plain_numbers is None:
            values = {normalise_text(str(cell).strip()) for cell in candidate.cells}
            if 2 * len(ids & values) > len(ids):
                matches.append(candidate)
    matches = [
        match for match in matches if match.name.casefold() == column.name.casefold()
    ] or matches
    if len(matches) > 1:
        raise other.build_error(
            f"columns {format_truncated_list(match.name for match in matches)} all hold site IDs;"
            f" choose one, as in {format_option('site', f'{column.name}={matches[0].name}')}"
        )
    if not matches:
        return None
    names = [key_column.name or "first column" for key_column in (matches[0], column)]
    other.source.add_note(
        f"{other.source.name} is matched by its {names[0]} to the {names[1]} here."
    )
    return _JoinKey(column, matches[0])


def _has_equal_values(first: Column, second: Column) -> bool:
    """Whether two columns are equal: as numbers if both are numeric, and otherwise as strings."""
    if first.plain_numbers is not None and second.plain_numbers is not None:
        return np.array_equal(first.plain_numbers, second.plain_numbers, equal_nan=True)
    return np.array_equal(first.to_strings(), second.to_strings())


def _match_rows(main: Sheet, other: Sheet, keys: list[_JoinKey]) -> Array:
    """Return the row index in `other` for each row of `main`, or −1 where there is no match.

    Missing or duplicate keys in `other` are rejected. Unmatched keys are rejected if both tables
    have some, and are otherwise listed in a note.
    """
    key_name = " and ".join(key.main.name or "site" for key in keys)
    codes, labels = combine_keys([key.main for key in keys])
    other_codes, other_labels = combine_keys([key.other for key in keys])
    if (other_codes < 0).any():
        raise other.build_error(f"{key_name} is missing", int(other_codes.argmin()))
    if len(other_labels) < len(other_codes):
        duplicate_index = int(pd.Series(other_codes).duplicated().argmax())
        raise other.build_error(
            f"{key_name} {other_labels[other_codes[duplicate_index]]} has a second row, so it"
            " cannot be matched; a joined file has one row per site, or with"
            f" {format_option('visit')} one per visit",
            duplicate_index,
        )
    index_by_label = {normalise_text(label): index for index, label in enumerate(other_labels)}
    matched_indices = np.array(
        [*(index_by_label.get(normalise_text(label), -1) for label in labels), -1]
    )
    unmatched_codes = np.flatnonzero(matched_indices[:-1] < 0)
    unused_indices = np.setdiff1d(np.arange(len(other_codes)), matched_indices)
    first_rows = pd.Series(main.rows).groupby(codes).first() if len(unmatched_codes) else {}
    unmatched_text = format_truncated_list(
        f"{labels[code]} (row {first_rows[code]})" for code in unmatched_codes
    )
    unmatched_message = f"{other.source.name} has no row for {key_name} {unmatched_text}"
    unused_text = format_truncated_list(
        f"{other_labels[index]} (row {other.rows[index]})" for index in unused_indices
    )
    if len(unmatched_codes) and len(unused_indices):
        raise main.build_error(
            f"{unmatched_message}, while its own {unused_text} match nothing here; use the same"
            " spelling, or give each a row there with NA"
        )
    if len(unmatched_codes):
        other.source.add_note(f"{unmatched_message}.")
    if len(unused_indices):
        other.source.add_note(f"In {other.source.name}, {key_name} {unused_text} matched nothing.")
    return matched_indices[codes]


def _check_row_alignment(
    main: Sheet, other: Sheet, site_keys: Sequence[str], key_option: str
) -> None:
    """Check a join by position: row counts must be equal, and shared ID columns must agree."""
    hint = (
        f"to match rows by a column, name it with {format_option(key_option)}, as NAME=OTHER if"
        " the files differ"
    )
    if len(main.rows) != len(other.rows):
        longer, shorter = sorted((main, other), key=lambda sheet: -len(sheet.rows))
        raise longer.build_error(
            f"this row has no match in {shorter.source.name}, which has {len(shorter.rows):,}"
            f" rows to these {len(longer.rows):,}; {hint}",
            len(shorter.rows),
        )
    id_columns = [main.columns[0], *filter(None, map(main.find_column, site_keys))]
    pairs = [(label, column) for label in id_columns for column in other.columns[:5]]
    main_columns = {column.name.casefold(): column for column in main.columns if column.name}
    pairs += [
        (main_columns[column.name.casefold()], column)
        for column in other.columns
        if column.name.casefold() in main_columns
    ]
    for main_column, other_column in pairs:
        if len(main_column.levels.texts) < len(main.rows) or _has_equal_values(
            main_column, other_column
        ):
            continue
        has_same_name = (
            main_column.name and main_column.name.casefold() == other_column.name.casefold()
        )
        if has_same_name or set(main_column.to_strings()) == set(other_column.to_strings()):
            row_index = int((main_column.to_strings() != other_column.to_strings()).argmax())
            raise other_column.build_error(
                row_index,
                f"is {other_column.to_strings()[row_index]}, but row {main.rows[row_index]} of"
                f" {main.source.name} has {main_column.to_strings()[row_index]}; {hint}",
            )
    other.source.add_note(f"{other.source.name} is matched row for row.")
