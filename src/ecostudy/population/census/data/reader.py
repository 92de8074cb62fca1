"""Build a `Census` from tables of yearly counts, covariates and removals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ecostudy.inputs.table.sheet import Sheet
from ecostudy.inputs.year_range import YearRange
from ecostudy.interface import format_option
from ecostudy.population.census.data.census import Census
from ecostudy.population.census.data.counts import read_counts
from ecostudy.population.census.data.covariates import CovariateReader
from ecostudy.population.census.data.harvest import read_harvest
from ecostudy.population.census.data.variables import list_possible_columns
from ecostudy.population.census.data.yearly_table import (
    YearlyTable,
    build_yearly_sheets,
    find_table,
)
from ecostudy.provenance import Provenance
from ecostudy.report.formatting import format_count, format_list
from ecostudy.typing import Array

MIN_TRANSITIONS = 4
MAX_YEARS = 10_000
MAX_DELAY = 10
# A covariate is a copy of the counts if regression on them leaves 1 − R² below this value.
_COPY_TOLERANCE = 1e-5
_MIN_COMPARED_PAIRS = 8


@dataclass(frozen=True)
class CensusColumns:
    """The columns and years that make up a census, and their alignment."""

    year: str
    year_aliases: tuple[str, ...]  # the names of the column `year` in joined tables
    count: str
    log_base: float | None  # None unless the column `count` holds logarithms
    covariates: tuple[str, ...]
    lag: int
    delay: int
    harvest: str | None
    harvest_timing: str
    span: YearRange  # the range of years whose counts are used

    @property
    def variables(self) -> list[str]:
        """The names of the count, the covariates and any removals, in that order."""
        return [self.count, *self.covariates, *filter(None, [self.harvest])]


def _reject_shared_columns(sheet: Sheet, columns: CensusColumns) -> None:
    """Raise `InputError` if one column has two incompatible roles, such as count and covariate."""
    count, covariates = columns.count, columns.covariates
    years, counts = sheet.get_column(columns.year), sheet.get_column(count)
    if years is counts or len({count, *covariates}) <= len(covariates):
        raise sheet.build_error("the count and each covariate must be different columns")
    if any(sheet.find_column(name) is counts for name in covariates):
        raise sheet.build_error(f"{count} holds the counts, so it cannot also be a covariate")
    if columns.harvest and sheet.find_column(columns.harvest) in (years, counts):
        raise sheet.build_error(
            f"{format_option('harvest', columns.harvest)} names the years or the counts, but the"
            " removals need a column of their own"
        )


def read_census(
    sheets: Sequence[Sheet], columns: CensusColumns, horizon: int, options: Mapping[str, object]
) -> Census:
    """Read and validate the single series in `sheets`, of which the first has the counts.

    Covariates and removals may be in any sheet, and are read for `horizon` years after the last
    count. `options` is recorded in the provenance.
    """
    span, covariates = columns.span, columns.covariates
    sheets = build_yearly_sheets(sheets, columns.year, columns.variables, span)
    column_names = list_possible_columns(columns.variables)
    sheet, tables = sheets[0], [YearlyTable(table, columns.year, column_names) for table in sheets]
    _reject_shared_columns(sheet, columns)
    main = tables[0]
    span = main.convert_span(span)
    counts_by_year = read_counts(main, columns.count, span, columns.log_base)
    counted_years = [year for year, size in counts_by_year.items() if not np.isnan(size)]
    if not counted_years:
        raise sheet.build_error(f"there is no {columns.count} in the chosen years")
    first_year, last_year = min(counted_years), max(counted_years)
    if last_year - first_year >= MAX_YEARS:
        raise sheet.build_error(
            f"years {first_year} to {last_year} exceed the limit of {MAX_YEARS:,} years"
        )

    counts = np.array(
        [counts_by_year.get(year, np.nan) for year in range(first_year, last_year + 1)]
    )
    covariate_years = range(first_year - columns.lag, last_year + horizon - columns.lag)
    reader = CovariateReader(tables, columns.count, covariate_years, last_year - first_year, span)
    values = reader.read_covariates(covariates)
    harvest = None
    if harvest_column := columns.harvest:
        years = range(first_year, last_year + horizon + 1)
        table = find_table(tables, harvest_column)
        harvest = read_harvest(table, harvest_column, columns.harvest_timing, years, counts, span)
    for table in tables[1:]:
        table.note_unmatched_years(covariate_years[: len(counts) - 1])
    uncounted_years = [year for year in counts_by_year if not first_year <= year <= last_year]
    census = Census(
        years=main.label_years(np.arange(first_year, last_year + 1)),
        year_texts=main.get_year_texts(span),
        counts=counts,
        covariate_names=covariates,
        covariates=values.observed,
        continued_covariates=values.continued,
        levels=values.levels,
        transforms=values.transforms,
        lag=columns.lag,
        delay=columns.delay,
        harvest=harvest,
        notes=tuple(dict.fromkeys(note for table in sheets for note in table.notes)),
        provenance=Provenance(tuple(file for table in sheets for file in table.files), options),
        uncounted_years=tuple(main.label_years(uncounted_years).tolist()),
    )
    _reject_uninformative_census(sheet, census)
    _reject_copied_counts(sheet, census)
    return census


def _reject_uninformative_census(sheet: Sheet, census: Census) -> None:
    """Raise `InputError` if there are fewer than `MIN_TRANSITIONS`, or if growth is constant."""
    if len(census.start_indices) < MIN_TRANSITIONS:
        requirements = {
            "counts": True,
            "covariates": census.covariate_names,
            "removals": census.harvest,
            f"{format_count(census.delay, 'counted year')} before them": census.delay,
        }
        required = format_list(name for name in requirements if requirements[name])
        raise sheet.build_error(
            f"only {len(census.start_indices)} pairs of consecutive years have {required};"
            f" at least {MIN_TRANSITIONS} are needed"
        )
    if np.ptp(census.growth) < 1e-12:
        raise sheet.build_error("growth is the same in every year, so there is nothing to explain")


def _reject_copied_counts(sheet: Sheet, census: Census) -> None:
    """Raise `InputError` if a covariate is linear in N or ln N at a delay of up to `MAX_DELAY`.

    A forecast would resample such a covariate from past years, as if it were exogenous.
    """
    padded = np.concatenate([np.full(MAX_DELAY, np.nan), census.counts / np.nanmax(census.counts)])
    lagged_counts = padded[census.start_indices + MAX_DELAY - np.arange(MAX_DELAY + 1)[:, None]]
    for name, values in zip(
        census.covariate_names, census.covariates[census.start_indices].T, strict=True
    ):
        predictors = np.array([lagged_counts, np.log(lagged_counts)])
        is_copy = _is_collinear(predictors, values).any(axis=0)
        # Under steady growth, a trend in the year is also linear in ln N.
        if is_copy.any() and not _is_collinear(census.start_indices, values):
            delay = int(is_copy.argmax())
            source = f"the count {format_count(delay, 'year')} earlier" if delay else "the count"
            remedy = (
                f"give {format_option('delay', delay)}"
                if delay
                else "the candidates have N and lnN already"
            )
            raise sheet.build_error(
                f"the covariate {name} repeats {source}, which a forecast must feed back; leave"
                f" it out, and {remedy}"
            )


def _is_collinear(predictors: Array, values: Array) -> Array:
    """Test whether `values` (n,) are linear in each row of `predictors` (..., n), ignoring NaN."""
    is_valid = ~np.isnan(predictors)
    pair_count = is_valid.sum(axis=-1)
    with np.errstate(all="ignore"):
        stacked = np.where(is_valid, np.broadcast_arrays(predictors, values), 0.0)
        x, y = is_valid * (stacked - (stacked.sum(axis=-1) / pair_count)[..., None])
        r_squared = np.vecdot(x, y) ** 2 / (np.vecdot(x, x) * np.vecdot(y, y))
    return (pair_count >= _MIN_COMPARED_PAIRS) & (r_squared > 1 - _COPY_TOLERANCE)
