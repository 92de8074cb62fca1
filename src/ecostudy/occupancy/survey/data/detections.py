"""Find and parse the columns of a survey that hold the detections."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ecostudy.inputs.parsing import cells
from ecostudy.inputs.parsing.sentinels import find_totals_row
from ecostudy.inputs.table.column import Column, stack_columns
from ecostudy.inputs.table.sheet import MAX_SEARCHED_COLUMNS, Sheet
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.headerless import check_headerless_counts
from ecostudy.occupancy.survey.data.headings import (
    Observed,
    VisitColumns,
    build_unknown_column_error,
    check_stem,
    find_listed_columns,
    find_renamed_duplicates,
    find_stem_columns,
    find_year,
    get_stem,
    is_list,
)
from ecostudy.typing import Array

DEFAULT_OBSERVED = "y"
_DETECTION_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "present", "detected", "x"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "absent", "not detected"), "0"),
}


class Detections(NamedTuple):
    """The parsed detection columns of a table."""

    counts: Array  # (rows, visits), NaN for a missed visit
    columns: list[Column]
    visit_numbers: list[int]  # empty in a long table, where each visit has a row


def find_detections(
    sheet: Sheet,
    observed: Observed,
    has_repeats: bool,
    has_visit: bool,
    covariates: Collection[Column],
) -> Detections:
    """Resolve `observed` to a column, a stem or a list of columns, and parse the detections.

    `has_repeats` is true if some site has several rows, and `has_visit` if --visit is given.
    """
    if not isinstance(observed, str) or is_list(sheet, observed):
        return _parse_wide(sheet, find_listed_columns(sheet, observed))
    # A joined Y or y1 may be a coordinate, so only another name can reach a joined table.
    main_sheet = sheet.drop_joined_columns()
    if (
        observed == DEFAULT_OBSERVED
        or main_sheet.find_column(observed)
        or find_stem_columns(main_sheet, observed)
    ):
        sheet = main_sheet
    single_column = sheet.find_column(observed)
    visit_columns = find_stem_columns(sheet, observed)
    if not sheet.has_header and not single_column and not visit_columns:
        return _parse_headerless(main_sheet)
    if single_column is None and not visit_columns:
        raise build_unknown_column_error(sheet, observed)
    if single_column and (
        not visit_columns
        or (has_repeats and not find_renamed_duplicates(single_column, visit_columns))
    ):
        if visit_columns:
            names = format_truncated_list(column.name for column in visit_columns.values())
            sheet.source.add_note(f"The detections are {single_column.name}; {names} are not used.")
        return _parse_single_column(sheet, single_column, has_repeats, has_visit, covariates)
    if single_column and single_column not in covariates:
        repeated_columns = find_renamed_duplicates(single_column, visit_columns)
        if repeated_columns and _is_visit_column(single_column, list(visit_columns.values())):
            return _parse_wide(sheet, repeated_columns)
        sheet.source.add_note(f"Column {single_column.name} is not taken as a visit.")
    check_stem(sheet, observed, visit_columns, covariates)
    return _parse_wide(sheet, visit_columns)


def _is_visit_column(column: Column, visits: list[Column]) -> bool:
    """Whether `column` is another visit, and not a coordinate.

    Raises `InputError` if it equals the row sums or maxima of `visits`, which is ambiguous.
    """
    visit_counts = np.nan_to_num(
        np.column_stack([visit.parse_numbers(_DETECTION_WORDS) for visit in visits])
    )
    counts = column.parse_numbers(_DETECTION_WORDS)
    recorded_counts = counts[~np.isnan(counts)]
    if len(recorded_counts) and (
        (recorded_counts % 1 != 0).any() or np.abs(recorded_counts).min() > visit_counts.max()
    ):
        return False
    if any(
        np.array_equal(counts, summary)
        for summary in (visit_counts.sum(axis=1), visit_counts.max(axis=1))
    ):
        names = ",".join(visit.name for visit in visits)
        raise column.source.build_error(
            f"{column.name} could be the first visit, or a summary of the others; give"
            f" {format_option('observed', f'{column.name},{names}')} or"
            f" {format_option('observed', names)}"
        )
    return True


def _parse_headerless(sheet: Sheet) -> Detections:
    """Parse a headerless table: detections, counts or histories, after any column of site names."""
    columns = sheet.columns
    first_column_texts = columns[0].levels.texts
    if len(columns) > 1 and not cells.match_pattern(first_column_texts, cells.ANY_NUMBER).any():
        columns = columns[1:]
    if len(columns) == 1 and _is_history_column(columns[0], has_repeats=False):
        return _parse_histories(sheet, columns[0])
    counts = np.column_stack(
        [column.mask_missing_codes(column.parse_numbers(_DETECTION_WORDS)) for column in columns]
    )
    check_headerless_counts(sheet, columns, counts)
    return _parse_wide(sheet, dict(enumerate(columns, start=1)))


def _parse_single_column(
    sheet: Sheet, column: Column, has_repeats: bool, has_visit: bool, covariates: Collection[Column]
) -> Detections:
    """Parse one column, of detection histories or of one visit per row."""
    if _is_history_column(column, has_repeats):
        _reject_frequencies(sheet, covariates)
        return _parse_histories(sheet, column)
    # Unless it is named y, the column may be one of several visits and not the only one.
    if not has_repeats and not has_visit and column.name.casefold() != "y":
        year, columns = find_year(column.name), sheet.columns[:MAX_SEARCHED_COLUMNS]
        excluded = {column, *covariates}
        other_columns = [
            other for other in columns if other not in excluded and find_year(other.name) == year
        ]
        if binary_names := [other.name for other in other_columns if _is_binary(other)]:
            raise sheet.build_error(
                f"'{column.name}' is a single column, and no site is seen to have a second row. If"
                " each visit has its own row, name the column of site IDs with"
                f" {format_option('site')}. If other columns are visits too"
                f" ({format_truncated_list(binary_names)}?), list them all, as"
                f" {format_option('observed', 'a,b,c')}. For one visit to each site, give"
                f" {format_option('observed', f'{column.name},')}"
            )
    return Detections(_parse_counts(sheet, column, 1), [column], [])


def _reject_frequencies(sheet: Sheet, covariates: Collection[Column]) -> None:
    """Reject RMark's column `freq`, the number of sites with each history, unless it is all 1."""
    column = sheet.find_column("freq")
    if column and column not in covariates and (is_not_one := column.parse_numbers() != 1).any():
        raise column.build_error(
            int(is_not_one.argmax()),
            "is not 1, but each row counts as one site; repeat each history by its frequency, save"
            " the table as a MARK .inp file, or rename the column if it is no frequency",
        )


def _is_binary(column: Column) -> bool:
    if column.plain_numbers is not None:
        values = column.plain_numbers[~np.isnan(column.plain_numbers)]
        return len(values) > 0 and bool(np.isin(values, (0, 1)).all())
    texts = column.levels.texts
    return len(texts) > 0 and bool(
        cells.match_pattern(texts, "|".join(["0", "1", *_DETECTION_WORDS])).all()
    )


def _is_history_column(column: Column, has_repeats: bool) -> bool:
    """Whether `column` holds detection histories such as 0110, and not counts."""
    if has_repeats and column.cells.dtype.kind in "iufb":
        return False
    if has_repeats and column.plain_numbers is not None and not (column.plain_numbers >= 10).any():
        return False
    texts = column.levels.texts
    if cells.match_pattern(texts, r"\d+\.0+|\d").all():  # counts
        return False
    if has_repeats and cells.match_pattern(texts, r"0[2-9]").any():  # counts padded with zeros
        return False
    if cells.match_pattern(texts, r"0\d[\d.-]*").any():
        return True
    return not has_repeats and cells.match_pattern(texts, r"[01. -]{2,}").mean() > 0.5


def _parse_histories(sheet: Sheet, column: Column) -> Detections:
    """Parse detection histories: 0110 is four visits, and a dot or a dash is a missed visit."""
    texts = pc.replace_substring(column.levels.texts, " ", "")
    column.reject_levels(
        ~cells.match_pattern(texts, r"[\d.-]+"), "which is not a history such as 01.1"
    )
    lengths = pc.utf8_length(texts).to_numpy()
    visit_count = int(lengths.max())
    column.reject_levels(
        lengths < visit_count,
        f"but other histories have {visit_count} visits; write a missed visit as a dot, and keep"
        " the column as text, since a number loses its leading zeros",
    )
    characters = (
        np.array([*texts.to_pylist(), "." * visit_count]).view("U1").reshape(-1, visit_count)
    )
    counts = np.where(np.isin(characters, [".", "-"]), "nan", characters).astype(float)
    counts = counts[column.levels.codes]
    _check_zeros_and_counts(sheet, counts)
    return Detections(counts, [column], list(range(1, visit_count + 1)))


def _parse_wide(sheet: Sheet, visit_columns: VisitColumns) -> Detections:
    columns = list(visit_columns.values())
    stacked_column = stack_columns(get_stem(columns[0].name) or "the visits", columns)
    return Detections(
        _parse_counts(sheet, stacked_column, len(columns)), columns, list(visit_columns)
    )


def _parse_counts(sheet: Sheet, column: Column, visit_count: int) -> Array:
    """Parse and validate the concatenated visit columns, to counts of shape (rows, visits)."""
    values = column.to_numbers(_DETECTION_WORDS)
    if (is_invalid := (values < 1) & (values != 0)).any():
        raise column.build_error(
            int(is_invalid.argmax()),
            f"is {values[is_invalid.argmax()]:g}; a detection is 0, 1 or a count, and a missed"
            f" visit is empty, NA, or a code given to {format_option('missing')}",
        )
    if column.plain_numbers is None:
        spellings = {text.casefold(): text for text in column.levels.texts.to_pylist()}
        for word in sorted(spellings.keys() & _DETECTION_WORDS.keys() - {"true", "false"}):
            sheet.source.add_note(f"{spellings[word]} is read as {_DETECTION_WORDS[word]}.")
    counts = values.reshape(visit_count, -1).T
    total_row = find_totals_row(counts)
    valid_values: Sequence[float] = cells.parse_numeric_codes(
        column.select_codes(sheet.source.options.valid_values)
    )
    if total_row is not None and np.nanmax(counts[total_row]) not in valid_values:
        raise sheet.build_error(
            "its counts are the sums of the other rows, so this looks like a row of totals;"
            " remove it, or if it is not, give"
            f" {format_option('real', int(np.nanmax(counts[total_row])))}",
            total_row,
        )
    _check_zeros_and_counts(sheet, counts)
    return counts


def _check_zeros_and_counts(sheet: Sheet, counts: Array) -> None:
    """Reject or note detections that contain no 0, and note counts above 1."""
    if not (counts == 0).any() and (counts > 0).any():
        if np.nanmin(counts) > 1:
            raise sheet.build_error(
                f"the detections run from {np.nanmin(counts):.10g} to {np.nanmax(counts):.10g},"
                " with no 0 or 1, as a coordinate does; name the right columns with"
                f" {format_option('observed')}"
            )
        if np.isnan(counts).any():
            raise sheet.build_error(
                "the detections hold no 0, so the blanks may be non-detections; but a blank means"
                " a missed visit. Write 0 where a visit was made and found nothing"
            )
        sheet.source.add_note(
            "The detections hold no 0. Visits that found nothing must be listed too."
        )
    if above_one_count := int((counts > 1).sum()):
        sheet.source.add_note(
            f"Counts above 1 were read as detections: {above_one_count:,}, up to"
            f" {np.nanmax(counts):g}."
        )
