"""The options of a census analysis: their types, their defaults and their validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ecostudy.errors import InputError
from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.table.sheet import RowFilter
from ecostudy.inputs.table.source import ValueCodes
from ecostudy.interface import format_option
from ecostudy.population.census.data.counts import check_log_base
from ecostudy.population.census.data.harvest import AFTER_COUNT, HARVEST_TIMINGS
from ecostudy.population.census.data.reader import MAX_DELAY, CensusColumns
from ecostudy.population.census.selection import candidates
from ecostudy.population.census.selection.candidate_set import RANKING_CRITERIA, CandidateSet
from ecostudy.validation import (
    check_boolean,
    check_choice,
    check_float,
    check_integer,
    check_string,
    check_strings,
)


@dataclass(frozen=True, kw_only=True)
class CensusOptions:
    """The options of `select_model` and `select_models`, as the caller passed them.

    Both signatures take their defaults from this class, and `select_model` documents each field.
    The fields are recorded in the provenance under these names, in this order.
    """

    year: str = "year"
    count: str = "N"
    covariates: str | Sequence[str] = ()
    log_base: str | float | None = None
    lag: int = 0
    delay: int = 0
    nonlinear: bool = False
    harvest: str | None = None
    harvest_timing: str | None = None
    threshold: str | None = None
    threshold_value: float | None = None
    first_year: float | None = None
    last_year: float | None = None
    interactions: bool = True
    marginality: bool = True
    max_terms: int | None = None
    candidates: Sequence[str] | None = None
    criterion: str = "SRM"
    horizon: int = 5
    quasi_extinction: float | None = None
    bootstrap: int = 2000
    seed: int = 1
    decimal: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: ValueCodes = ()
    real: ValueCodes = ()
    join: TableLike | Sequence[TableLike] = ()
    where: RowFilter | None = None


def check_optional_float(name: str, value: float | None) -> float | None:
    """Return the option `name` as a finite float, or None if `value` is None."""
    return None if value is None else check_float(name, value)


def resolve_covariates(options: CensusOptions) -> tuple[list[str], str | None]:
    """Return the covariate names, and the name of the threshold covariate or None.

    `options.threshold` is matched without regard to case, and appended if it matches no covariate.
    """
    names, threshold = check_strings("covariates", options.covariates), options.threshold
    if threshold is not None:
        folded_name = check_string("threshold", threshold).casefold()
        threshold = next((name for name in names if name.casefold() == folded_name), threshold)
        if threshold not in names:
            names.append(threshold)
    elif options.threshold_value is not None:
        raise InputError(
            f"{format_option('threshold_value', options.threshold_value)} requires the name of its"
            f" covariate; give {format_option('threshold')}"
        )
    return names, threshold


def build_columns(options: CensusOptions, covariates: Sequence[str]) -> CensusColumns:
    """Validate the options that select and align the columns and years of the census."""
    harvest, timing = options.harvest, options.harvest_timing
    if harvest is None and timing is not None:
        raise InputError(
            f"{format_option('harvest_timing', timing)} requires the column of removals; give"
            f" {format_option('harvest')}"
        )
    if harvest is not None and not check_string("harvest", harvest):
        raise InputError(f"harvest must name a column, not {harvest!r}")
    first_year = check_optional_float("first_year", options.first_year)
    last_year = check_optional_float("last_year", options.last_year)
    year, *year_aliases = map(str.strip, check_string("year", options.year).split("="))
    if year_aliases and not all([year, *year_aliases]):
        raise InputError(
            f"{format_option('year')} takes COLUMN or COLUMN=JOINED_COLUMN, not {options.year!r}"
        )
    return CensusColumns(
        year=year,
        year_aliases=tuple(year_aliases),
        count=check_string("count", options.count),
        log_base=check_log_base(options.log_base),
        covariates=tuple(covariates),
        lag=check_integer("lag", options.lag, -100, 100),
        delay=check_integer("delay", options.delay, 0, MAX_DELAY),
        harvest=harvest,
        harvest_timing=(
            AFTER_COUNT
            if timing is None
            else check_choice("harvest_timing", timing, HARVEST_TIMINGS)
        ),
        span=(
            -np.inf if first_year is None else first_year,
            np.inf if last_year is None else last_year,
        ),
    )


def build_candidate_set(
    options: CensusOptions, columns: CensusColumns, has_threshold: bool
) -> CandidateSet:
    """Validate the options that define the candidates, and enumerate or parse the candidates.

    The result has no `threshold` yet, because its default value depends on the census.
    """
    names, delay, formulas = columns.covariates, columns.delay, options.candidates
    interactions = check_boolean("interactions", options.interactions)
    marginality = check_boolean("marginality", options.marginality)
    nonlinear = check_boolean("nonlinear", options.nonlinear)
    reserved_names = {*candidates.list_density_names(delay), "constant", "Intercept"}
    if nonlinear:
        reserved_names.update(candidates.NONLINEAR_FAMILIES)
    if conflicts := set(names) & reserved_names:
        raise InputError(
            f"a covariate cannot be named '{conflicts.pop()}', which names a model term"
        )
    criterion = check_choice("criterion", options.criterion, RANKING_CRITERIA)
    forms = candidates.select_forms(has_threshold, marginality and formulas is None)
    max_terms = None
    if formulas is None:
        if options.max_terms is not None:
            max_terms = check_integer("max_terms", options.max_terms, 0, 1000)
        term_sets = candidates.enumerate_term_sets(
            names,
            max_terms,
            interactions=interactions,
            marginality=marginality,
            form_count=len(forms),
        )
    else:
        parsed = [
            candidates.parse_terms(formula, names, delay)
            for formula in check_strings("candidates", formulas)
        ]
        term_sets = candidates.deduplicate_term_sets(parsed) or [()]
    term_sets = candidates.add_delayed_terms(term_sets, delay, max_terms, len(forms))
    if nonlinear:
        term_sets = candidates.add_nonlinear_terms(term_sets, names)
    return CandidateSet(
        candidates.build_candidates(term_sets, forms), names, delay=delay, criterion=criterion
    )
