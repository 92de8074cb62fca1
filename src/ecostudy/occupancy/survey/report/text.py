"""The sentences and tables that summarise a logistic fit."""

import numpy as np
import pandas as pd

from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.inference.derived_parameters import DERIVED_PARAMETER_LABELS
from ecostudy.occupancy.survey.inference.diagnostics import (
    BOUNDARY,
    CONVERGED,
    NOT_IDENTIFIABLE,
    SEVERAL_OPTIMA,
)
from ecostudy.occupancy.survey.inference.pipeline import INTERVAL_LAMBDA
from ecostudy.occupancy.survey.logistic.result import OccupancyFit
from ecostudy.occupancy.survey.report.extras import MAX_LISTED_ITEMS, Extras, build_numeric_table
from ecostudy.report.formatting import format_count, format_level, format_list, format_number
from ecostudy.report.result import Blocks
from ecostudy.report.tables.table import Table

DERIVED_PARAMETER_CAPTION = "Occupancy and detection, with 95% intervals."


def list_undetermined_terms(fit: OccupancyFit) -> list[str]:
    """List the terms that have no standard error."""
    rows = fit.coefficients[fit.coefficients["standard_error"].isna()]
    return [f"{submodel} {term}" for submodel, term in zip(rows["part"], rows["term"], strict=True)]


def describe_status(fit: OccupancyFit) -> str:
    """Explain the status of `fit`, with any remedy."""
    differences = fit.diagnostics.objective_differences
    terms = format_list(list_undetermined_terms(fit), MAX_LISTED_ITEMS) or "some terms"
    if fit.status == BOUNDARY:
        return (
            f"The likelihood keeps rising as a probability runs to 0 or 1, so {terms} cannot be"
            " estimated; the values shown are where the search stopped. Fewer terms, or a penalty"
            " on slopes, may help."
        )
    if fit.status == NOT_IDENTIFIABLE:
        return f"The data cannot determine {terms}. Drop a term, or add repeat visits or a penalty."
    if fit.status == SEVERAL_OPTIMA:
        return (
            f"Another optimum lies only {differences[0]:g} below this one, so the data support"
            " both. Intervals that would leave it out are not reported."
        )
    if fit.status != CONVERGED:
        return "The search ended before it reached an optimum. Do not use these estimates."
    if differences:
        return (
            f"Some starts ended at a clearly worse optimum, {differences[0]:g} or more below this"
            " one."
        )
    return "No start found another optimum."


def _describe_excluded_rows(rows: pd.DataFrame) -> list[str]:
    lines = []
    kinds = np.where(rows["what"] == "site", "site", "visit")
    for (kind, reason), group in rows.groupby([kinds, "reason"], sort=False):
        row_labels = list(map(str, dict.fromkeys(group["row"])))
        suffix = ""
        if len(row_labels) > MAX_LISTED_ITEMS:
            suffix = (
                f" and {len(row_labels) - MAX_LISTED_ITEMS:,} more (see {format_option('out')} or"
                f" {format_option('json')})"
            )
        lines.append(
            f"Left out, {reason}: {format_count(len(group), kind)}, in row"
            f" {', '.join(row_labels[:MAX_LISTED_ITEMS])}{suffix}."
        )
    return lines


def describe_method(fit: OccupancyFit) -> str:
    """Describe the optimiser, the penalty and the intervals of `fit`."""
    pipeline = fit.pipeline
    text = (
        f"Fitted by {'EM' if pipeline.method == 'em' else 'direct maximisation'} from"
        f" {format_count(pipeline.start_count, 'start')}."
    )
    if not pipeline.is_penalised:
        return text + " Intervals are 95% Wald intervals."
    kind = {0.0: "Ridge", 1.0: "Lasso"}.get(
        pipeline.l1_ratio, f"Elastic net ({pipeline.l1_ratio:g} lasso)"
    )
    lambdas = " and ".join(
        f"{format_level(value)} for {submodel}" for submodel, value in fit.penalty.items()
    )
    columns = "standardised" if pipeline.standardise else "the given"
    text += f" {kind} on {columns} columns, with λ {lambdas}"
    if len(pipeline.lambdas) > 1:
        scheme = f"{pipeline.fold_count}-fold" if pipeline.fold_count else "leave-one-site-out"
        text += f", chosen by {scheme} cross-validation"
    sentences = [f"{text}."]
    for submodel, end in find_grid_endpoints(fit).items():
        advice = "those covariates may not help" if end == "largest" else "it may need no penalty"
        sentences.append(f"The λ for {submodel} is the {end} that was tried, so {advice}.")
    sentences.append(
        "Errors and 95% intervals come from the curvature of a ridge fit with λ capped at"
        f" {INTERVAL_LAMBDA}, because a penalty's bias would make them undercover. They are not"
        " centred on the shrunken estimates."
    )
    return " ".join(sentences)


def find_grid_endpoints(fit: OccupancyFit) -> dict[str, str]:
    """Find the submodels whose cross-validated λ is the smallest or largest of its grid."""
    return {
        submodel: "largest" if value == max(grid) else "smallest"
        for (submodel, value), grid in zip(
            fit.penalty.items(), fit.pipeline.lambda_grids, strict=True
        )
        if len(grid) > 1 and value in (min(grid), max(grid))
    }


def describe_survey(survey: Survey) -> list[str]:
    """Describe the sites and visits that were read, and those that were excluded."""
    detected_site_count = (survey.observed > 0).any(axis=1).sum()
    visit_count = len(survey.visit_covariates)
    return [
        (
            f"{format_count(len(survey.site_ids), 'site')} and"
            f" {format_count(visit_count, 'visit')}, from column"
            f" {format_list(survey.detection_columns)}; detected at"
            f" {format_count(detected_site_count, 'site')}."
        ),
        " ".join(survey.notes),
        *_describe_excluded_rows(survey.excluded_rows),
    ]


def build_derived_parameter_table(derived_parameters: pd.DataFrame, caption: str) -> Table:
    rows = []
    for name, values in derived_parameters[["estimate", "lower", "upper"]].iterrows():
        decimals = {"occupied_sites": (1, 0, 0), "visits_needed": (0, 0, 0)}.get(name, (3, 3, 3))
        cells = [
            f"{value:,.{decimal_count}f}" if np.isfinite(value) else format_number(value)
            for value, decimal_count in zip(values, decimals, strict=True)
        ]
        rows.append([DERIVED_PARAMETER_LABELS[name], *cells])
    if derived_parameters["lower"].isna().any():
        caption += " The data do not determine those that have none."
    return Table("headline", caption, ["", "estimate", "lower", "upper"], rows)


def build_coefficient_table(fit: OccupancyFit, title: str = "Coefficients") -> Table:
    caption = f"{title}, on the logit scale and in the file's units, with 95% intervals."
    if fit.c_hat > 1:
        caption += f" They allow for a c-hat of {format_number(fit.c_hat)}."
    return build_numeric_table("coefficients", caption, fit.coefficients, 2)


def build_fit_blocks(fit: OccupancyFit) -> list[str | Table]:
    """Build the coefficient table, and the paragraphs on the method and information criteria."""
    qualifier = "effective " if fit.pipeline.is_penalised else ""
    scores = (
        f"Log-likelihood {fit.log_likelihood:.3f}, AIC {fit.aic:.2f}, AICc {fit.aicc:.2f}, with"
        f" {fit.effective_parameter_count:.3g} {qualifier}parameters."
    )
    if fit.c_hat > 1:
        scores += (
            f" With c-hat {format_number(fit.c_hat)}, QAICc is {fit.qaicc:.2f}, and standard"
            f" errors have been multiplied by {format_number(fit.c_hat**0.5)}."
        )
    return [build_coefficient_table(fit), describe_method(fit), scores]


def build_blocks(fit: OccupancyFit, extras: Extras) -> Blocks:
    """Build the paragraphs and tables of the summary."""
    return [
        *describe_survey(fit.survey),
        build_derived_parameter_table(fit.headline, DERIVED_PARAMETER_CAPTION),
        f"Status: {fit.status}. {describe_status(fit)}",
        *build_fit_blocks(fit),
        *extras.build_blocks(fit.survey),
    ]
