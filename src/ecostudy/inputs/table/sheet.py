"""`Sheet`, an input table, with column lookup and row filtering."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ecostudy.errors import InputError, format_suggestion
from ecostudy.inputs.parsing import cells
from ecostudy.inputs.parsing.sentinels import CONTAINS_TOTAL_LABEL, TOTAL_LABEL
from ecostudy.inputs.parsing.spelling import fold_text, normalise_text
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.source import ReadOptions, TableSource, format_truncated_list
from ecostudy.interface import format_option
from ecostudy.provenance import InputFile
from ecostudy.typing import Array
from ecostudy.validation import check_string, check_strings

type RowFilter = str | Sequence[str] | Mapping[str, Any]
MAX_SEARCHED_COLUMNS = 200  # by any check that scans unused columns


@dataclass(frozen=True)
class Sheet:
    """The columns of an input table, including those of any joined tables."""

    columns: list[Column]
    rows: Array  # row labels for messages: line numbers, or a DataFrame's index
    source: TableSource
    has_header: bool = True
    joined_sources: tuple[TableSource, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def notes(self) -> tuple[str, ...]:
        sources = (self.source, *self.joined_sources)
        return tuple(dict.fromkeys(note for source in sources for note in source.notes))

    @property
    def files(self) -> tuple[InputFile, ...]:
        return tuple(source.file for source in (self.source, *self.joined_sources) if source.file)

    def build_error(self, message: str, row_index: int | None = None) -> InputError:
        """Build an error that names the source and, given a 0-based `row_index`, that row."""
        return self.source.build_error(message, None if row_index is None else self.rows[row_index])

    def find_column(self, name: str) -> Column | None:
        """Return the column `name`, or None if there is none.

        An exact match takes precedence over a case-insensitive one. Several matches are an error.
        """
        matches = [column for column in self.columns if column.name == name]
        matches = matches or [
            column for column in self.columns if fold_text(column.name) == fold_text(name)
        ]
        if len(matches) > 1:
            source_names = " and ".join(dict.fromkeys(column.source.name for column in matches))
            raise InputError(f"{source_names}: {len(matches)} columns are named '{name}'")
        return matches[0] if matches else None

    def get_column(self, name: str) -> Column:
        """Return the column `name`, or raise an `InputError` with a suggestion."""
        column = self.find_column(name)
        if column is None:
            raise self.build_error(
                f"there is no column '{name}'; {self.format_column_hint(name, self.names)}"
            )
        return column

    def format_column_hint(self, name: str, choices: Iterable[str]) -> str:
        """Format the remedy for an unknown column `name`, suggesting one of `choices`."""
        if not self.has_header:
            return "the file has no header; add a header row"
        hint = format_suggestion(name, filter(None, choices))
        if self.source.has_legacy_encoding and not "".join(self.names).isascii():
            hint += " (if names look garbled, the file's encoding is the cause; save it as UTF-8)"
        return hint

    def drop_joined_columns(self) -> Sheet:
        columns = [column for column in self.columns if column.source is self.source]
        return replace(self, columns=columns)

    def take_rows(self, row_indices: Array) -> Sheet:
        columns = [column.take_rows(row_indices) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[row_indices])

    def filter_rows(self, conditions: Mapping[str, list[str]]) -> Sheet:
        """Select the rows in which each column in `conditions` has one of its listed values."""
        if not conditions:
            return self
        is_selected = np.ones(len(self.rows), dtype=bool)
        for name, values in conditions.items():
            is_selected &= np.any(
                [_match_value(self.get_column(name), value) for value in values], axis=0
            )
        description = " and ".join(
            f"{name} is {' or '.join(values)}" for name, values in conditions.items()
        )
        if not is_selected.any():
            raise self.build_error(f"there is no row where {description}")
        self.source.add_note(
            f"Rows where {description}: {is_selected.sum():,} of {len(is_selected):,}."
        )
        if self.source.row_errors:  # a malformed row cannot be tested, so it is kept
            is_selected |= np.isin(self.rows, list(self.source.row_errors))
        return self.take_rows(np.flatnonzero(is_selected))

    def reject_totals_rows(
        self, label_columns: Sequence[Column], row_sums: Array | None = None
    ) -> None:
        """Reject a row labelled as a total in `label_columns`, or by default the first column.

        Given `row_sums`, of shape (rows,), a label need only contain the word, but its row's sum
        must exceed that of every row without such a label.
        """
        for column in label_columns or self.columns[:1]:
            if column.plain_numbers is None:
                codes, texts = column.levels
                is_total = cells.match_pattern(
                    texts, TOTAL_LABEL if row_sums is None else CONTAINS_TOTAL_LABEL
                )
                if row_sums is not None:
                    has_total_label = column.levels.expand_values(is_total, False, bool)
                    is_largest = has_total_label & (
                        row_sums > row_sums[~has_total_label].max(initial=1)
                    )
                    is_total = np.isin(np.arange(len(texts)), codes[is_largest])
                column.reject_undeclared_levels(
                    is_total,
                    "so this looks like a row of totals; remove it, or if it is not, give that"
                    f" name to {format_option('real')}",
                )

    def find_distinguishing_column(self, keys: Array, row_indices: Array) -> Column | None:
        """Find the column with the fewest values that makes each (key, value) pair unique.

        `keys` has one element for each of `row_indices`, and only those rows are compared. Returns
        None if no column qualifies.
        """
        candidates = []
        for column in self.columns[:MAX_SEARCHED_COLUMNS]:
            codes, values = pd.factorize(column.cells.take(row_indices).astype(str))
            pairs = pd.DataFrame({"key": keys, "value": codes})
            has_few_values = len(values) <= max(len(row_indices) // 2, 2) or len(set(keys)) == 1
            if column.name and has_few_values and not pairs.duplicated().any():
                candidates.append((len(values), column))
        return min(candidates, key=lambda pair: pair[0])[1] if candidates else None


def check_code_columns(options: ReadOptions, names: Iterable[str]) -> None:
    """Reject a COLUMN=CODE option whose column is not in `names`, since it would be ignored."""
    names_by_key = {name.casefold(): name for name in names if name}
    for option, codes in (("missing", options.missing_codes), ("real", options.valid_values)):
        for code in codes:
            name = code.rpartition("=")[0].strip()
            if name and name.casefold() not in names_by_key:
                raise InputError(
                    f"{format_option(option, code)}: there is no column '{name}';"
                    f" {format_suggestion(name, names_by_key.values())}"
                )


def _match_value(column: Column, value: str) -> Array:
    """Return a mask of the rows equal to `value`, or raise an `InputError` if there are none.

    The comparison is exact, then case-insensitive, then numeric, until some row matches.
    """
    texts, value = list(map(normalise_text, column.levels.texts.to_pylist())), normalise_text(value)
    is_match = [level == value for level in texts]
    if not any(is_match):
        is_match = [level.casefold() == value.casefold() for level in texts]
    if any(is_match):
        return column.levels.expand_values(is_match, False, bool)
    if column.plain_numbers is not None:
        is_equal = np.isin(column.plain_numbers, cells.parse_numeric_codes([value]))
        if is_equal.any():
            return is_equal
    raise column.source.build_error(
        f"{column.name} is never {value!r}; it holds {format_truncated_list(texts)}"
    )


def parse_conditions(where: RowFilter | None) -> dict[str, list[str]]:
    """Parse a mapping or COLUMN=VALUE strings into the allowed values of each column."""
    conditions: dict[str, list[str]] = {}
    if isinstance(where, Mapping):
        for name, allowed in where.items():
            values = allowed if pd.api.types.is_list_like(allowed) else [allowed]
            conditions[check_string("a column in where", name)] = [
                cells.as_text(value) for value in values
            ]
    else:
        for condition in check_strings("where", where):
            name, _, value = map(str.strip, condition.partition("="))
            if not name or not value.lstrip("="):
                raise InputError(f"{format_option('where')} takes COLUMN=VALUE, not {condition!r}")
            conditions.setdefault(name, []).append(value.lstrip("= "))
    return conditions


def combine_keys(columns: Sequence[Column]) -> tuple[Array, Array]:
    """Factorise the combinations of values in `columns`.

    Returns each row's code, which is −1 if any value is missing, and each code's label: its values
    joined by spaces.
    """
    codes, texts = columns[0].levels
    labels = texts.to_numpy(zero_copy_only=False)
    for column in columns[1:]:
        column_codes, texts = column.levels
        is_complete = (codes >= 0) & (column_codes >= 0)
        pair_codes, pairs = pd.factorize(
            codes[is_complete] * len(texts) + column_codes[is_complete]
        )
        codes = np.full(len(is_complete), -1)
        codes[is_complete] = pair_codes
        left_codes, right_codes = np.divmod(pairs, max(len(texts), 1))
        labels = labels[left_codes] + " " + texts.to_numpy(zero_copy_only=False)[right_codes]
    return codes, labels
