"""One column of an input table, parsed on demand as text or numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike
from pandas.api.extensions import ExtensionArray

from ecostudy.errors import InputError
from ecostudy.inputs.parsing import cells
from ecostudy.inputs.parsing.sentinels import find_sentinel_value
from ecostudy.inputs.parsing.spelling import fold_text, fold_width
from ecostudy.inputs.table.source import TableSource, select_column_codes
from ecostudy.interface import format_option
from ecostudy.typing import Array

_SAMPLE_ROW_COUNT = 2000
_PROBE_CELL_COUNT = 100  # cells to parse before attempting the whole column


class Levels(NamedTuple):
    """The dictionary encoding of a column."""

    codes: Array  # each row's index in `texts`, or −1 if it is missing
    texts: pa.Array  # distinct, in order of first appearance

    def expand_values(
        self, values: Sequence[object] | Array, fill_value: object, dtype: DTypeLike
    ) -> Array:
        """Expand one value per level to one per row, with `fill_value` for missing rows."""
        return np.append(np.asarray(values, dtype), np.array(fill_value, dtype))[self.codes]


@dataclass(frozen=True, eq=False)
class Column:
    """The unparsed cells of one column, with the labels needed for error messages."""

    name: str
    cells: ExtensionArray
    rows: Array  # row labels for messages: line numbers, or a DataFrame's index
    source: TableSource
    headings: Array | None = None  # each cell's original column name, if columns were stacked

    def take_rows(self, row_indices: Array) -> Column:
        """Select the rows at `row_indices`. An index of −1 gives a missing cell."""
        return replace(
            self,
            cells=self.cells.take(row_indices, allow_fill=True),
            rows=self.rows[row_indices],
            headings=None if self.headings is None else self.headings[row_indices],
        )

    def build_error(self, row_index: int, message: str) -> InputError:
        """Build an error for one cell. `message` is appended to the column's name."""
        heading = self.name if self.headings is None else self.headings[row_index]
        return self.source.build_error(f"{heading} {message}", self.rows[row_index])

    def reject_levels(self, is_invalid: Array, cause: str) -> None:
        """Raise an `InputError` for the first cell of an invalid level, if there is one.

        `is_invalid` is a mask of shape (levels,). `cause` is appended to the message.
        """
        if is_invalid.any():
            codes, texts = self.levels
            code = int(is_invalid.argmax())
            raise self.build_error(
                int((codes == code).argmax()), f"is {str(texts[code])[:60]!r}, {cause}"
            )

    def reject_undeclared_levels(self, is_invalid: Array, cause: str) -> None:
        """Like `reject_levels`, but accept the levels that the user has declared to be data.

        Those levels are cleared from `is_invalid` in place.
        """
        valid_values = self.select_codes(self.source.options.valid_values)
        for code in np.flatnonzero(is_invalid):
            is_invalid[code] = fold_text(str(self.levels.texts[code])) not in valid_values
        self.reject_levels(is_invalid, cause)

    def build_sentinel_error(self, row_index: int, code: str) -> InputError:
        """Build the error for a cell that is probably an undeclared missing-value code."""
        return self.build_error(
            row_index,
            f"is {code}, which is an outlier and looks like a missing-value code; give"
            f" {format_option('missing', code)} if the value is missing, or else"
            f" {format_option('real', code)}",
        )

    def select_codes(self, codes: Sequence[str]) -> list[str]:
        """Return the `codes` that apply to this column or to any column stacked into it."""
        headings = [] if self.headings is None or not codes else pd.unique(self.headings)
        return select_column_codes(codes, [self.name, *headings])

    @property
    def _is_text(self) -> bool:
        return (
            isinstance(self.cells, pd.arrays.ArrowExtensionArray) and self.cells.dtype.type is str
        )

    @cached_property
    def levels(self) -> Levels:
        """The dictionary encoding of the trimmed cell text.

        Missing markers and declared non-numeric codes become −1. Spreadsheet errors are rejected.
        """
        try:
            codes, values = self.cells.factorize()
        except TypeError, pa.ArrowException:
            raise self.source.build_error(
                f"{self.name} contains lists, not single values"
            ) from None
        if not self._is_text:
            values = [cells.as_text(value) for value in values.astype(object)]
        raw_texts = pa.chunked_array([pa.array(values)]).cast(pa.string()).combine_chunks()
        texts = _merge_unicode_forms(pc.utf8_trim_whitespace(raw_texts))
        lowercase_texts = pc.utf8_lower(texts)
        text_codes = [
            text
            for text in self.select_codes(self.source.options.missing_codes)
            if not cells.is_number(text)
        ]
        is_missing = pc.is_in(lowercase_texts, pa.array([*cells.MISSING_MARKERS, *text_codes]))
        is_error = pc.is_in(
            lowercase_texts, pa.array(sorted({*cells.SPREADSHEET_ERRORS} - {*text_codes}))
        )
        if (code := pc.index(is_error, True).as_py()) >= 0:
            cause = (
                f"is {texts[code]}, a spreadsheet error; correct it, or declare it with"
                f" {format_option('missing')}"
            )
            if texts[code].as_py() == cells.UNCALCULATED:
                cause = (
                    "is a formula with no stored value; open the workbook in a spreadsheet"
                    " program and save it, so that its formulas are calculated"
                )
            raise self.build_error(int((codes == code).argmax()), cause)
        if self._is_text and texts.equals(raw_texts) and not pc.any(is_missing).as_py():
            return Levels(codes, texts)
        merged = pc.dictionary_encode(pc.if_else(is_missing, None, texts))
        new_codes = np.append(merged.indices.fill_null(-1), np.intp(-1))
        return Levels(new_codes[codes], merged.dictionary)

    @cached_property
    def text_sample(self) -> pa.Array:
        """The text of evenly spaced non-missing rows, for inferring the column's type."""
        codes, texts = self.levels
        present_codes = codes[codes >= 0]
        return texts.take(present_codes[:: len(present_codes) // _SAMPLE_ROW_COUNT + 1])

    def to_strings(self) -> Array:
        """Return an object array of strings, with None for missing cells."""
        return self.levels.expand_values(
            self.levels.texts.to_numpy(zero_copy_only=False), None, object
        )

    def to_numbers(
        self, word_values: Mapping[str, str] | None = None, reference_values: Array | None = None
    ) -> Array:
        """Return floats, with NaN for missing cells and declared missing-value codes.

        A probable undeclared code raises an `InputError`. `word_values` maps lower-case words to
        the numbers that they represent. `reference_values` are known to be valid, and are included
        in the outlier test for codes.
        """
        values = self.mask_missing_codes(self.parse_numbers(word_values))
        valid_values = cells.parse_numeric_codes(
            self.select_codes(self.source.options.valid_values)
        )
        if reference_values is None:
            code = find_sentinel_value(values, valid_values)
        else:
            code = find_sentinel_value(
                np.concatenate([values, reference_values]),
                np.concatenate([valid_values, reference_values]),
            )
        if code is not None:
            row_index = int((values == code).argmax())
            if not (0 < code < 100 and str(self.cells[row_index]).strip().endswith("%")):
                raise self.build_sentinel_error(row_index, f"{code:.15g}")
        return values

    def mask_missing_codes(self, values: Array) -> Array:
        """Replace declared numeric missing-value codes in `values` with NaN, and note the count."""
        missing_codes = self.source.options.missing_codes
        if not missing_codes:
            return values
        is_coded = np.isin(
            values, cells.parse_numeric_codes(select_column_codes(missing_codes, [self.name]))
        )
        for heading in [] if self.headings is None else pd.unique(self.headings):
            has_heading = self.headings == heading
            is_coded[has_heading] |= np.isin(
                values[has_heading],
                cells.parse_numeric_codes(select_column_codes(missing_codes, [heading])),
            )
        if is_coded.any():
            self.source.add_note(
                f"Cells of {self.name} with a code for missing: {is_coded.sum():,}."
            )
            return np.where(is_coded, np.nan, values)
        return values

    def parse_numbers(self, word_values: Mapping[str, str] | None = None) -> Array:
        """Like `to_numbers`, but without masking or detecting numeric missing-value codes."""
        values = self.plain_numbers
        if values is None:
            values = self._parse_formatted_numbers(word_values or {})
        if np.isinf(values).any():
            raise self.build_error(int(np.isinf(values).argmax()), "is infinite")
        return values

    @cached_property
    def plain_numbers(self) -> Array | None:
        """The cells as floats if all can be cast directly, and otherwise None."""
        if self.cells.dtype.kind in "iufb":
            return self.cells.to_numpy(dtype=float, na_value=np.nan)
        if not self._is_text:
            return None
        texts, mark = self.cells.__arrow_array__(), self.source.options.decimal
        if mark is None and self.source.is_point_ambiguous:
            # 1.250 could mean 1250, so an unambiguous number must determine the mark.
            point_count, comma_count = cells.count_decimal_marks(
                texts[:_PROBE_CELL_COUNT].drop_null()
            )
            mark = "." if point_count else "," if comma_count else ""
        elif mark is None:
            mark = "."
        # A cast that fails on every row is slow, so the first cells are tried alone.
        if cells.parse_plain_numbers(texts[:_PROBE_CELL_COUNT], mark) is None:
            return None
        return cells.parse_plain_numbers(texts, mark)

    def _parse_formatted_numbers(self, word_values: Mapping[str, str]) -> Array:
        """Parse numbers that may have thousands separators or percent signs, or be words."""
        texts = self.levels.texts
        if word_values:
            texts = pa.array(
                [word_values.get(text.casefold(), text) for text in texts.to_pylist()], pa.string()
            )
        mark = self.source.options.decimal or self._infer_decimal_mark(texts)
        is_invalid = ~cells.match_pattern(texts, cells.NUMBER[mark])
        if is_invalid.any() and cells.is_number(str(texts[int(is_invalid.argmax())])):
            self.reject_levels(is_invalid, f"which is not a number with the decimal mark '{mark}'")
        self.reject_levels(
            is_invalid,
            "which is not a number; if it marks a missing value, give it to"
            f" {format_option('missing')}",
        )
        values = cells.parse_floats(texts, mark)
        is_percentage = pc.ends_with(texts, "%").to_numpy(zero_copy_only=False)
        if is_percentage.any() and (values[~is_percentage] <= 1).all():
            self.reject_levels(
                ~is_percentage & (values > 0) & (values < 1),
                "among percentages, so it could be a proportion or a percentage; use one format",
            )
        return self.levels.expand_values(values, np.nan, float)

    def _infer_decimal_mark(self, texts: pa.Array) -> str:
        """Infer the decimal mark from `texts`, or else from the rest of the table."""
        with_comma = texts.filter(pc.match_substring(texts, ","))
        if not len(with_comma) and not self.source.is_point_ambiguous:
            return "."
        point_count, comma_count = cells.count_decimal_marks(
            pa.concat_arrays([texts[:5000], with_comma[:5000]])
        )
        if point_count or comma_count:
            return "." if point_count >= comma_count else ","
        point_count, comma_count = cells.count_decimal_marks(self.source.cell_sample)
        if bool(point_count) == bool(comma_count):
            self.reject_levels(
                cells.match_pattern(texts, cells.AMBIGUOUS_NUMBER),
                "whose separator could be a decimal mark or a thousands separator; give the decimal"
                f" mark with {format_option('decimal')}",
            )
        return "," if comma_count and not point_count else "."


def _merge_unicode_forms(texts: pa.Array) -> pa.Array:
    """Replace each text with the first of `texts` that has the same normalised form."""
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    spellings = {"": ""}
    merged = [spellings.setdefault(fold_width(text), text) for text in texts.to_pylist()]
    return pa.array(merged, pa.string())


def stack_columns(name: str, columns: Sequence[Column]) -> Column:
    """Concatenate `columns` into one, so that they share a type and a set of levels."""
    headings = np.array([column.name for column in columns], dtype=object)
    return Column(
        name,
        _concatenate_cells([column.cells for column in columns]),
        np.concatenate([column.rows for column in columns]),
        columns[0].source,
        headings.repeat([len(column.rows) for column in columns]),
    )


def _concatenate_cells(arrays: Sequence[ExtensionArray]) -> ExtensionArray:
    """Concatenate `arrays`. If any is categorical, so is the result."""
    category_indexes = [array.categories for array in arrays if isinstance(array, pd.Categorical)]
    if not category_indexes and len({array.dtype for array in arrays}) == 1:
        return type(arrays[0])._concat_same_type(arrays)
    values = pd.concat([pd.Series(array) for array in arrays], ignore_index=True)
    if category_indexes:
        values = values.astype(object)
        values = values.astype(pd.CategoricalDtype(_merge_categories(category_indexes, values)))
    return values.array


def _merge_categories(category_indexes: Sequence[pd.Index], values: pd.Series) -> pd.Index:
    """Return the union of `category_indexes` and `values`, each of which may lack some levels.

    The result is sorted if every index is, and otherwise follows the longest index first.
    """
    declared_levels = [
        level
        for categories in sorted(category_indexes, key=len, reverse=True)
        for level in categories
    ]
    levels = pd.Index(dict.fromkeys([*declared_levels, *values.dropna().unique()]))
    is_sorted = all(categories.is_monotonic_increasing for categories in category_indexes)
    return levels.sort_values() if is_sorted and "mixed" not in levels.inferred_type else levels
