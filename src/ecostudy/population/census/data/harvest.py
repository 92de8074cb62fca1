"""Known removals, such as a cull or a hunting bag, and their timing relative to the count."""

from typing import NamedTuple

import numpy as np

from ecostudy.inputs.table.column import Column
from ecostudy.inputs.year_range import YearRange
from ecostudy.interface import format_option
from ecostudy.population.census.data.yearly_table import YearlyTable
from ecostudy.typing import Array

AFTER_COUNT, BEFORE_COUNT, BEFORE_NEXT_COUNT = "after-count", "before-count", "before-next-count"
HARVEST_TIMINGS = (AFTER_COUNT, BEFORE_COUNT, BEFORE_NEXT_COUNT)


class Harvest(NamedTuple):
    """The removals of one census, aligned with its counts."""

    column: str
    timing: str  # one of `HARVEST_TIMINGS`
    # Shape (census and forecast years,): the number removed just before or just after each year's
    # count, or NaN if it is missing.
    removals: Array

    @property
    def is_after_count(self) -> bool:
        return self.timing == AFTER_COUNT

    @property
    def description(self) -> str:
        """A sentence for the summary that states the timing and the formula for growth."""
        name = self.column
        if self.is_after_count:
            timing, growth = "just after that year's count", f"N[t+1] / (N[t] − {name}[t])"
        elif self.timing == BEFORE_COUNT:
            timing, growth = "just before that year's count", f"(N[t+1] + {name}[t+1]) / N[t]"
        else:
            timing, growth = "just before the next year's count", f"(N[t+1] + {name}[t]) / N[t]"
        return f"Removals in {name} are taken {timing}, so growth is ln({growth})."


def read_harvest(
    table: YearlyTable, column: str, timing: str, years: range, counts: Array, span: YearRange
) -> Harvest:
    """Read the removals in `column` for `years`, which cover `counts` and then the forecast.

    Negative removals are rejected, as are removals after a count that equal or exceed it.
    """
    shift = int(timing == BEFORE_NEXT_COUNT)
    row_years = range(years.start - shift, years.stop - shift)
    harvest = Harvest(column, timing, table.read_values(column, row_years, span, Column.to_numbers))
    if (is_negative := harvest.removals < 0).any():
        index = int(is_negative.argmax())
        raise table.build_error(
            f"{column} is {harvest.removals[index]:g} in {table.label_years(row_years[index])}, but"
            " removals cannot be negative",
            row_years[index],
        )
    is_depleted = harvest.removals[: len(counts)] >= counts
    if harvest.is_after_count and is_depleted.any():
        index = int(np.argmax(is_depleted))
        raise table.build_error(
            f"{column} is {harvest.removals[index]:g} in {table.label_years(row_years[index])},"
            f" which leaves none of the {counts[index]:g} counted; if they were taken after the"
            f" year's growth, give {format_option('harvest_timing', BEFORE_COUNT)} or"
            f" {BEFORE_NEXT_COUNT}",
            row_years[index],
        )
    return harvest
