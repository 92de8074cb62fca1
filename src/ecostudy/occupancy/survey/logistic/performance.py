"""Bias, coverage and power of a logistic fit, estimated by simulation from it."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.survey.inference.derived_parameters import compute_mean_occupancy_logit
from ecostudy.occupancy.survey.inference.diagnostics import (
    BOUNDARY,
    CONVERGED,
    FAILED,
    build_linear_function,
)
from ecostudy.occupancy.survey.inference.pipeline import FitPipeline
from ecostudy.occupancy.survey.logistic.replicates import SurveySize, simulate_replicates
from ecostudy.report.formatting import format_count
from ecostudy.typing import Array


class PerformanceSummary(NamedTuple):
    """The performance of a logistic model on simulated surveys. Its fields are JSON keys."""

    table: pd.DataFrame  # a row for each coefficient
    statuses: dict[str, int]
    boundary_share: float
    boundary_share_mcse: float
    conclusion: str
    mean_occupancy: dict[str, float]  # performance measures of that parameter
    sites: int
    visits: int | None  # None for the fitted survey's own visits, including missed ones


def simulate_performance(
    pipeline: FitPipeline,
    true_coefficients: Array,
    terms: pd.DataFrame,
    rng: Generator,
    simulation_count: int,
    progress: bool,
    size: SurveySize,
) -> PerformanceSummary:
    """Refit surveys simulated from `true_coefficients`, and summarise their performance.

    `true_coefficients` are on the scaled columns. `terms` has the part and term of each of the
    user's coefficients.
    """
    status_counts: Counter[str] = Counter()
    coefficients, means, true_means = [], [], []
    unscale_coefficients = build_linear_function(pipeline.unscaling_matrix, pipeline.shift)
    description = "Checking" if progress else None
    for data, _, diagnostics in simulate_replicates(
        pipeline, true_coefficients, rng, simulation_count, description, size
    ):
        status_counts[diagnostics.status] += 1
        coefficients.append(diagnostics.compute_intervals(unscale_coefficients))
        means.append(
            diagnostics.compute_probability_intervals(partial(compute_mean_occupancy_logit, data))
        )
        true_means.append(expit(compute_mean_occupancy_logit(data, true_coefficients)[0]))
        if diagnostics.status == FAILED:
            coefficients[-1][0] = means[-1][0] = np.nan
    intervals = np.array(coefficients)
    lower, upper = intervals[:, 2], intervals[:, 3]
    excludes_zero = pd.DataFrame((lower > 0) | (upper < 0))
    is_slope = terms["term"] != "Intercept"
    table = terms.assign(
        **_compute_bias_and_coverage(intervals, unscale_coefficients(true_coefficients)[0]),
        failed=status_counts[FAILED],
        power=excludes_zero.mean().where(is_slope),
        power_mcse=excludes_zero.sem().where(is_slope),
    )[~pipeline.is_aliased]
    boundary_proportion = status_counts[BOUNDARY] / simulation_count
    mcse = float(np.sqrt(boundary_proportion * (1 - boundary_proportion) / (simulation_count - 1)))
    site_count = size.sites or len(pipeline.visit_mask)
    size_description = (
        "like this one" if size == SurveySize() else f"of {describe_size(site_count, size.visits)}"
    )
    return PerformanceSummary(
        table,
        dict(status_counts),
        boundary_proportion,
        mcse,
        _describe_performance(table, status_counts, size_description),
        _compute_precision(np.array(means), np.array(true_means)),
        site_count,
        size.visits,
    )


def describe_size(site_count: int, visit_count: int | None) -> str:
    return format_count(site_count, "site") + (
        f" with {format_count(visit_count, 'visit')} each" if visit_count else ""
    )


def _compute_bias_and_coverage(intervals: Array, true_values: Array) -> dict[str, pd.Series]:
    """Summarise `intervals`: (surveys, 4, quantities) estimates, standard errors and limits."""
    estimates, _, lower, upper = intervals.transpose(1, 0, 2)
    errors = pd.DataFrame(estimates - true_values)
    is_covered = pd.DataFrame((lower <= true_values) & (true_values <= upper))
    return {
        "true_value": pd.Series(np.atleast_2d(true_values).mean(axis=0)),
        "bias": errors.mean(),
        "bias_mcse": errors.sem(),
        "median_bias": errors.median(),
        "empirical_se": errors.std(),
        "coverage": is_covered.mean(),
        "coverage_mcse": is_covered.sem(),
    }


def _compute_precision(intervals: Array, true_values: Array) -> dict[str, float]:
    """Add RMSE and interval width, for one probability. A missing interval has width 1."""
    squared_errors = pd.Series((intervals[:, 0] - true_values)[:, 0] ** 2)
    widths = pd.Series(intervals[:, 3, 0] - intervals[:, 2, 0])
    rmse = float(np.sqrt(squared_errors.mean()))
    return {
        **{
            name: float(values[0])
            for name, values in _compute_bias_and_coverage(intervals, true_values).items()
        },
        "rmse": rmse,
        "rmse_mcse": float(squared_errors.sem() / (2 * rmse)) if rmse else 0.0,
        "interval_width": float(widths.fillna(1).mean()),
        "interval_width_mcse": float(widths.fillna(1).sem()),
        "withheld": float(widths.isna().mean()),
    }


def _describe_performance(
    table: pd.DataFrame, status_counts: Counter[str], size_description: str
) -> str:
    simulation_count = status_counts.total()
    worst = table.loc[table["coverage"].fillna(0).idxmin()]
    cautions = []
    if (
        status_counts[CONVERGED] < 0.9 * simulation_count
        or status_counts[BOUNDARY] > 0.05 * simulation_count
    ):
        cautions.append("the fit often does not settle")
    if not worst["coverage"] + 2 * worst["coverage_mcse"] >= 0.9:
        cautions.append("the intervals undercover")
    if (table["median_bias"].abs() > 0.5 * table["empirical_se"]).any():
        cautions.append("some estimates are biased by over half their spread")
    advice = (
        f"Be cautious: {', and '.join(cautions)}."
        if cautions
        else "If the model is right, its estimates and intervals can be trusted on data like these."
    )
    return (
        f"In {simulation_count:,} surveys {size_description},"
        f" {status_counts[BOUNDARY] / simulation_count:.1%} of fits ran to the boundary, and the"
        f" 95% intervals covered the true value at least {worst['coverage']:.0%} of the time"
        f" (lowest for {worst['part']} {worst['term']}). {advice}"
    )
