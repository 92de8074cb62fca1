"""The options for reading a table, and the state that its columns share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from ecostudy.errors import InputError
from ecostudy.inputs.parsing.cells import as_text
from ecostudy.inputs.parsing.spelling import fold_text
from ecostudy.provenance import InputFile
from ecostudy.validation import check_choice, check_integer, check_string, check_strings

DATE_ORDERS = ("dmy", "mdy", "ymd")
_SAMPLE_CELL_COUNT = 20_000  # cells sampled to infer the decimal mark
type ValueCodes = str | float | Sequence[str | float]


@dataclass(frozen=True)
class ReadOptions:
    """The user's options that resolve ambiguities in a table."""

    decimal: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing_codes: tuple[str, ...] = ()  # each CODE, or COLUMN=CODE
    valid_values: tuple[str, ...] = ()  # data that resemble missing-value codes, in the same syntax
    group_count: int | None = None  # of a MARK file
    defers_row_errors: bool = False  # read malformed rows as empty, and store their errors

    @classmethod
    def from_arguments(
        cls, decimal: Any, sheet: Any, date_order: Any, missing: Any, real: Any, groups: Any = None
    ) -> ReadOptions:
        """Validate the public arguments of the same names."""
        if decimal is not None and check_string("decimal", decimal) not in (".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
        return cls(
            decimal,
            None if sheet is None else check_string("sheet", sheet),
            None if date_order is None else check_choice("date_order", date_order, DATE_ORDERS),
            tuple(check_strings("missing", missing)),
            tuple(check_strings("real", real)),
            None if groups is None else check_integer("groups", groups, 1, 1000),
        )


def select_column_codes(codes: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the case-folded `codes` that apply to a column with any of `names`.

    CODE applies to every column, and COLUMN=CODE only to that column.
    """
    columns = {"", *map(fold_text, names)}
    pairs = (fold_text(code).rpartition("=") for code in codes)
    return [code.strip() for column, _, code in pairs if column.strip() in columns]


@dataclass
class TableSource:
    """The file or DataFrame from which a table was read.

    All its columns share one instance, and append to `notes` the parsing decisions that are
    reported to the user.
    """

    name: str
    options: ReadOptions
    file: InputFile | None = None  # None for a DataFrame
    is_point_ambiguous: bool = False  # with a semicolon delimiter, 1.234 may mean 1234
    has_legacy_encoding: bool = False  # the text was not UTF-8
    sheet_option: str | None = None  # the option that selects a worksheet, if not `sheet`
    matrix_name: str | None = None  # the covariate that all columns of a named join contain
    columns: Sequence[ExtensionArray] = ()  # the original cells, before filtering or joining
    row_errors: dict[int, InputError] = field(default_factory=dict)  # by line number
    notes: list[str] = field(default_factory=list)

    @cached_property
    def cell_sample(self) -> pa.Array:
        """The first cells of each non-integer column, as text, for inferring the decimal mark."""
        non_integer_columns = [cells for cells in self.columns if cells.dtype.kind not in "iub"]
        row_count = min(1000, _SAMPLE_CELL_COUNT // max(len(non_integer_columns), 1) + 1)
        values = (
            cell
            for cells in non_integer_columns
            for cell in cells[:row_count].to_numpy(dtype=object)
        )
        return pa.array([as_text(cell).strip() for cell in values], pa.string())

    def reject_malformed_rows(self, rows: Iterable[int]) -> None:
        """Raise the deferred error of the first malformed row among the line numbers `rows`."""
        if self.row_errors and (malformed_rows := self.row_errors.keys() & rows):
            raise self.row_errors[min(malformed_rows)]

    def build_error(self, message: str, row: object = None) -> InputError:
        """Build an error prefixed with the source's name and any `row` label."""
        location = "" if row is None else f", row {row}"
        return InputError(f"{self.name}{location}: {message}")

    def add_note(self, sentence: str) -> None:
        """Append `sentence` to `notes`, unless it is already there."""
        if sentence not in self.notes:
            self.notes.append(sentence)


def format_truncated_list(items: Iterable[object], max_count: int = 10) -> str:
    """Join the first `max_count` items with commas, and append the number omitted."""
    texts = [str(item) for item in items]
    if len(texts) <= max_count:
        return ", ".join(texts)
    return f"{', '.join(texts[:max_count])} and {len(texts) - max_count:,} more"
