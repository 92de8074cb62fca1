"""Read a census's counts, which the file may hold as logarithms."""

import math
import re
from contextlib import suppress
from numbers import Real

import numpy as np

from ecostudy.errors import InputError
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.year_range import YearRange
from ecostudy.interface import format_option
from ecostudy.population.census.data.yearly_table import YearlyTable
from ecostudy.typing import Array

_MAX_DECIMAL_EXPONENT = 30  # bounds a count that is recovered from its logarithm
_LOGARITHM_NAME = re.compile(r"(?i:ln|log(?:e|2|10)?)(?:[nN]|[A-Z][a-z]+|[_.( ].+)")


def check_log_base(value: object) -> float | None:
    """Validate `log_base`: None, "e", or a number above 1, which may be a string."""
    if value is None:
        return None
    base = math.nan
    if isinstance(value, str | Real):
        with suppress(ValueError):
            base = math.e if value == "e" else float(value)
    if not 1 < base < math.inf:
        raise InputError(f"log_base must be 'e' or a number above 1, such as 10, not {value!r}")
    return base


def read_counts(
    table: YearlyTable, name: str, span: YearRange, log_base: float | None
) -> dict[int, float]:
    """Map each year within `span` to its count in the column `name`, or to NaN if it is missing.

    With `log_base`, the column holds logarithms. A count of zero or below is rejected.
    """
    rows = table.find_rows(span)
    column = table.sheet.get_column(name).take_rows(np.array(list(rows.values()), dtype=int))
    counts = column.to_numbers()
    if log_base is not None:
        counts = _exponentiate_counts(column, counts, log_base)
    elif _LOGARITHM_NAME.fullmatch(column.name):
        column.source.add_note(
            f"{name} is read as counts; if it holds logarithms, give {format_option('log_base')}."
        )
    for (year, index), count in zip(rows.items(), counts, strict=True):
        if count <= 0:
            hint = (
                f"; if the counts are logarithms, give {format_option('log_base')}"
                if count < 0
                else ""
            )
            raise table.sheet.build_error(
                f"{name} is {count:g} in {table.label_years(year)}, and growth needs a count above"
                f" zero; mark it as missing (NA), or choose years without it{hint}",
                index,
            )
    return dict(zip(rows, counts.tolist(), strict=True))


def _exponentiate_counts(column: Column, logarithms: Array, base: float) -> Array:
    """Convert `logarithms` to counts, rejecting any beyond 10^±`_MAX_DECIMAL_EXPONENT`."""
    base_name = "e" if base == math.e else f"{base:g}"
    if (is_extreme := np.abs(logarithms) > _MAX_DECIMAL_EXPONENT / math.log10(base)).any():
        index = int(is_extreme.argmax())
        raise column.build_error(
            index,
            f"is {logarithms[index]:g}, and {base_name}^{logarithms[index]:g} is not a plausible"
            f" count; omit {format_option('log_base')} if the counts are not logarithms",
        )
    column.source.add_note(
        f"{column.name} holds logarithms to base {base_name}; results are on the scale of counts."
    )
    return base**logarithms
