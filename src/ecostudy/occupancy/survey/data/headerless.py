"""Check that the numbers of a survey without a header can all be detections or counts."""

import numpy as np

from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.sheet import Sheet
from ecostudy.interface import format_option
from ecostudy.typing import Array

_MAX_EXCESS = 0.25  # in a column's proportion of counts above 1, beyond twice the lowest column's


def check_headerless_counts(sheet: Sheet, columns: list[Column], counts: Array) -> None:
    """Reject what may be headings, IDs, covariates or totals. `counts` is (rows, columns)."""
    if not (counts > 1).any():
        return
    if _resembles_headings(counts):
        raise sheet.build_error(
            "these numbers could be headings or counts; if they are headings, list the visits'"
            f" with {format_option('observed')}, and otherwise add a header row",
            0,
        )
    is_recorded = ~np.isnan(counts)
    proportions_above_one = (counts > 1).sum(axis=0) / np.maximum(is_recorded.sum(axis=0), 1)
    min_proportion = proportions_above_one[is_recorded.any(axis=0)].min()
    is_suspect = (proportions_above_one > 0) & (
        ~(counts == 0).any(axis=0)
        | (counts % 1 > 0).any(axis=0)
        | (proportions_above_one > 2 * min_proportion + _MAX_EXCESS)
        | (2 * counts == np.nansum(counts, axis=1, keepdims=True)).all(axis=0)
    )
    if is_suspect.any():
        index = int(is_suspect.argmax())
        row = int((counts[:, index] > 1).argmax())
        raise sheet.build_error(
            f"column {columns[index].name} is {counts[row, index]:g}, and looks like site IDs, a"
            " covariate or a total rather than a visit; add a header row, or give the visits'"
            f" column numbers, such as {format_option('observed', '2:5')}",
            row,
        )


def _resembles_headings(counts: Array) -> bool:
    """Whether the first row numbers the visits, once or for each season, or exceeds all others."""
    first_row = counts[0]
    runs = np.split(first_row, np.flatnonzero(first_row == first_row[0])[1:])
    is_sequence = first_row.max() > 1 and all(
        len(run) > 1 and run[1] == first_row[1] and (np.diff(run) > 0).all() for run in runs
    )
    return bool(is_sequence or first_row.min() > np.nanmax(counts[1:], initial=1))
