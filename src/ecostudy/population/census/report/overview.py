"""The table of results for many populations, and the sentences of its summary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from tqdm import tqdm

from ecostudy.errors import InputError
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.interface import format_option
from ecostudy.population.census.report import sentences
from ecostudy.population.census.report.tables import format_decimals
from ecostudy.population.census.result import Selection
from ecostudy.report.formatting import MISSING, format_count, format_level, format_number
from ecostudy.report.tables.table import Table

_MAX_DISPLAYED_FAILURES = 10
_MAX_CODINGS = 10  # in the summary; each population's note has its own


def build_frame(
    outcomes: Mapping[str, Selection | InputError], file_notes: Sequence[str]
) -> pd.DataFrame:
    """Build one row per population, holding its results or its error message.

    `file_notes` apply to the whole file, so no row repeats them.
    """
    # Building a row runs its simulations. The bar appears only on a terminal, after 2 seconds.
    progress_bar = tqdm(outcomes.items(), unit=" populations", delay=2, disable=None, leave=False)
    rows = [
        {"population": name, "error": str(outcome)}
        if isinstance(outcome, InputError)
        else {"population": name, **_build_row(outcome, file_notes)}
        for name, outcome in progress_bar
    ]
    table = pd.DataFrame(rows).astype({"transitions": "Int64", "forecast_extrapolated": "boolean"})
    for name in ("influential_year", "forecast_year"):
        if (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64")
    return table.reindex(columns=[*table.columns.drop("error", errors="ignore"), "error"])


def _build_row(selection: Selection, file_notes: Sequence[str]) -> dict[str, Any]:
    """Collect one population's results, with the forecast for its last year only."""
    rate, capacity, forecast = (
        selection.growth_rate,
        selection.carrying_capacity,
        selection.forecast_result,
    )
    final_interval = [
        np.nan if forecast.divergence_year is not None else values[-1]
        for values in forecast.interval
    ]
    row = {
        "transitions": selection.transition_count,
        "model": selection.chosen_model.candidate.name,
        "weight": selection.ranking.weights[selection.ranking.order[0]],
        "noise_sd": selection.chosen_model.noise_sd,
        **_build_interval_columns("growth_rate", *rate[:3]),
        "growth_rate_at_count": rate.at_count,
        **_build_interval_columns("carrying_capacity", *capacity[:3]),
        "dennis_taper_p": selection.density_test.p_value,
        "residual_autocorrelation": selection.residual_test.autocorrelation,
        "residual_p": selection.residual_test.p_value,
        "influential_year": next(iter(selection.influence.years), np.nan),
        "forecast_year": forecast.years[-1],
        **_build_interval_columns("forecast", *final_interval),
        "forecast_extrapolated": forecast.covariates.is_outside.any(),
    }
    if forecast.risk:
        row["quasi_extinction"] = forecast.risk.probability[-1]
        row["quasi_extinction_mcse"] = forecast.risk.mcse[-1]
    notes = [
        *(note for note in selection.census.notes if note not in file_notes),
        sentences.describe_levels(selection.census.levels),
        sentences.describe_excluded_years(selection.census.excluded_years),
        sentences.describe_undetermined_shape(selection),
        sentences.describe_derived_parameter_notes(selection),
        sentences.describe_extrapolation(selection),
        sentences.describe_resampled_trends(selection),
        sentences.describe_forecast_divergence(selection),
        sentences.describe_count_below_threshold(selection),
    ]
    return row | {"note": " ".join(filter(None, notes))}


def _build_interval_columns(
    name: str, estimate: float, lower: float, upper: float
) -> dict[str, float]:
    return {name: estimate, f"{name}_lower": lower, f"{name}_upper": upper}


def describe_populations(
    populations: pd.DataFrame, by: Sequence[str], first_analysis: Selection
) -> str:
    """State how many populations were analysed, and how covariates and removals are aligned."""
    analysed_count, harvest = populations["error"].isna().sum(), first_analysis.census.harvest
    parts = [
        f"{analysed_count:,} of {format_count(len(populations), 'population')} analysed,"
        f" by {' and '.join(by)}.",
        sentences.describe_alignment(first_analysis),
        harvest.description if harvest else "",
    ]
    return " ".join(filter(None, parts))


def describe_levels(analyses: Iterable[Selection]) -> str:
    """State the distinct codings of two-level covariates, which can differ among populations."""
    codings = (
        sentences.describe_levels({name: levels})
        for analysis in analyses
        for name, levels in analysis.census.levels.items()
        if len(levels) > 1
    )
    return " ".join(list(dict.fromkeys(codings))[:_MAX_CODINGS])


def build_table(populations: pd.DataFrame, first_analysis: Selection) -> Table:
    """Format the rows of `build_frame` as the table for the summary and for LaTeX."""
    threshold = first_analysis.quasi_extinction_threshold
    header = ["population", "model", "transitions", "growth rate", "at N", "carrying capacity"]
    header += ["Dennis–Taper p", "residual p", "year", "forecast"]
    if threshold is not None:
        header.append(f"% below {threshold:g}")
    rows = []
    for row in populations.to_dict("records"):
        if pd.notna(row["error"]):
            rows.append([row["population"], "failed", *[MISSING] * (len(header) - 2)])
            continue
        cells = [row["population"], row["model"], str(row["transitions"])]
        cells += [_format_interval(row, "growth_rate"), format_number(row["growth_rate_at_count"])]
        cells += [_format_interval(row, "carrying_capacity")]
        cells += [format_number(row["dennis_taper_p"], 2), format_number(row["residual_p"], 2)]
        mark = " †" if row["forecast_extrapolated"] else ""
        cells += [format_level(row["forecast_year"]), _format_interval(row, "forecast") + mark]
        if threshold is not None:
            cells.append(format_decimals(100 * row["quasi_extinction"], 1))
        rows.append(cells)
    caption = f"Each population under the choice of {first_analysis.criterion}, with 95% intervals."
    caption += "\nGrowth rates hold at the N beside them, so compare only those at the same N."
    if populations["forecast_extrapolated"].any():
        caption += "\n† Extrapolated: a future covariate lies outside its fitted range."
    return Table("populations", caption, header, rows, stub=2)


def _format_interval(row: Mapping[str, Any], name: str) -> str:
    """Format the columns of `name` as "estimate (lower, upper)", or as the estimate alone."""
    estimate, lower, upper = (
        format_number(row[name + suffix]) for suffix in ("", "_lower", "_upper")
    )
    return estimate if lower == MISSING else f"{estimate} ({lower}, {upper})"


def generate_remarks(populations: pd.DataFrame) -> Iterator[str]:
    """Yield paragraphs on notes, autocorrelated residuals, influential years and failures."""
    if note_count := (populations["note"].fillna("") != "").sum():
        yield (
            f"Notes on {format_count(note_count, 'population')}, such as years left out or why a"
            f" number is missing, are in the column `note` of {format_option('json')} and"
            f" {format_option('out')}."
        )
    if len(autocorrelated := populations["population"][populations["residual_p"] <= 0.05]):
        yield (
            "The residuals are autocorrelated (p ≤ 0.05) in"
            f" {format_truncated_list(autocorrelated)}. That is expected in one population in 20;"
            f" for the rest, try a longer {format_option('delay')}."
        )
    if len(influenced := populations.dropna(subset="influential_year")):
        pairs = (
            f"{row.population} ({format_level(row.influential_year)})"
            for row in influenced.itertuples()
        )
        yield (
            "The chosen model depends on the count of a single year in"
            f" {format_truncated_list(pairs)}."
        )
    failed = populations.dropna(subset="error")
    for row in failed[:_MAX_DISPLAYED_FAILURES].itertuples():
        yield f"{row.population} failed: {row.error}"
    if len(failed) > _MAX_DISPLAYED_FAILURES:
        yield (
            f"{len(failed) - _MAX_DISPLAYED_FAILURES:,} more failed; {format_option('json')} and"
            f" {format_option('out')} give every reason."
        )
