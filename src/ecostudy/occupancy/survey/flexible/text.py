"""The sentences and tables that summarise a flexible fit."""

import math

from ecostudy.occupancy.model.flexible.trees import MAX_STAGES
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.survey.flexible.result import LOW_DETECTION, FlexibleOccupancyFit
from ecostudy.occupancy.survey.flexible.simulation import MEASURES, FlexiblePerformanceSummary
from ecostudy.report.formatting import (
    MISSING,
    format_count,
    format_estimate,
    format_level,
    format_list,
)
from ecostudy.report.tables.table import Table


def _format_score(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:z.3f}"


def describe_status(fit: FlexibleOccupancyFit) -> str:
    any_visit_detection = fit.headline.loc["detection_any_visit", "estimate"]
    if fit.status == LOW_DETECTION:
        return (
            "Detection is too low to fix the level of occupancy: the survey finds the species at"
            f" only about {any_visit_detection:.0%} of the occupied sites. Predictions may rank"
            " sites well, and still be all too high or all too low. More visits to each site"
            " would help most."
        )
    if fit.status == Status.FAILED.label:
        return "The fit failed. Do not use these estimates."
    if fit.status == Status.STOPPED_EARLY.label:
        return f"The held-out score was still rising at the limit of {MAX_STAGES:,} stages."
    return f"The survey finds the species at about {any_visit_detection:.0%} of the occupied sites."


def describe_method(fit: FlexibleOccupancyFit) -> str:
    if fit.fit.lambdas is None:
        description = (
            f"Boosted trees, {format_count(fit.fit.stage_count or 0, 'stage')} on top of a ridge"
            " fit"
        )
    else:
        kind = (
            "Penalised splines"
            if fit.selected_model == "splines"
            else "A logistic model with a ridge"
        )
        occupancy_lambda, detection_lambda = map(format_level, fit.fit.lambdas)
        description = (
            f"{kind}, with λ {occupancy_lambda} for occupancy and {detection_lambda} for detection"
        )
    tuning = "chosen and tuned" if fit.model == "auto" else "tuned"
    return (
        f"{description}, {tuning} by {fit.pipeline.fold_count}-fold cross-validation. The"
        " headline numbers come from held-out predictions with their level refitted. Curves and"
        " predictions have no intervals, because none is known to cover."
    )


def build_score_table(fit: FlexibleOccupancyFit) -> Table:
    rows = [[str(model), *map(_format_score, values)] for model, values in fit.scores.iterrows()]
    caption = (
        "Log-likelihood a site, where it took no part in fitting, tuning or choosing the model."
        "\nHigher is better. The logistic model has a cross-validated ridge."
    )
    return Table(
        "scores", caption, ["model", "log score", "minus logistic", "standard error"], rows
    )


def build_importance_table(fit: FlexibleOccupancyFit) -> Table:
    rows = [
        [submodel, name, _format_score(value)]
        for submodel, name, value in fit.importance.to_numpy()
    ]
    caption = "Importance: the held-out log score that a site loses when a covariate is shuffled."
    return Table("importance", caption, ["part", "covariate", "importance"], rows, 2)


def build_performance_blocks(
    fit: FlexibleOccupancyFit, performance: FlexiblePerformanceSummary
) -> list[str | Table]:
    rows = [
        [MEASURES[name], format_estimate(mean, mcse, 3)]
        for name, mean, mcse in performance.table.itertuples(index=False)
    ]
    caption = f"Simulated surveys, of which {performance.failed:,} failed."
    if fit.model == "auto":
        selection_counts = format_list(
            f"{name} in {count:,}" for name, count in performance.chosen.items()
        )
        caption += f" auto chose {selection_counts}."
    caption += "\nMonte Carlo standard errors are in brackets."
    return [Table("check", caption, ["", "mean"], rows), performance.conclusion]
