"""Simulation from a flexible fit, for its goodness-of-fit test and performance measures."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from ecostudy.numerics.batching import split_batches, track_batches
from ecostudy.occupancy.model.flexible.result import FlexibleFit
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.survey.flexible.derived_parameters import (
    estimate_derived_parameters,
    is_detection_too_low,
)
from ecostudy.occupancy.survey.flexible.pipeline import FlexiblePipeline
from ecostudy.occupancy.survey.flexible.scores import get_model_name
from ecostudy.occupancy.survey.formula.design import Design
from ecostudy.occupancy.survey.inference.goodness_of_fit import RefitBatches
from ecostudy.occupancy.survey.inference.pipeline import DetectionSimulator

MEASURES = {
    "mean_occupancy_bias": "Bias of mean occupancy",
    "mean_occupancy_coverage": "Coverage of its 95% interval",
    "occupancy_rmse": "RMSE of the sites' occupancy",
    "detection_rmse": "RMSE of the visits' detection",
    "detection_too_low": "Proportion with detection too low",
}


class FlexiblePerformanceSummary(NamedTuple):
    """The performance of a flexible model on simulated surveys. Its fields are JSON keys."""

    table: pd.DataFrame  # a row for each of `MEASURES`: its mean and Monte Carlo error
    chosen: dict[str, int]  # how often each model was selected
    failed: int
    conclusion: str


def simulate_refits(
    pipeline: FlexiblePipeline, fit: FlexibleFit, rng: Generator, simulation_count: int
) -> RefitBatches:
    """Yield batches of surveys simulated from `fit`, refitted with its hyperparameters."""
    simulator = DetectionSimulator(*fit.predict_logits(*pipeline.designs), pipeline.visit_mask)
    for batch in split_batches(simulation_count, pipeline.batch_size):
        observed = simulator.draw_detections(rng, batch.stop - batch.start)
        logits = [
            refit.predict_logits(*pipeline.designs)
            for refit in fit.refit(pipeline.build_data(observed))
        ]
        occupancy, detection = map(np.array, zip(*logits, strict=True))
        yield observed, (occupancy, detection)


def simulate_flexible_performance(
    pipeline: FlexiblePipeline,
    designs: dict[str, Design],
    model: str,
    fit: FlexibleFit,
    rng: Generator,
    simulation_count: int,
    progress: bool,
) -> FlexiblePerformanceSummary:
    """Estimate `MEASURES` on surveys simulated from `fit`.

    Each replicate repeats the tuning, any model selection and the derived parameters.
    """
    visit_mask, logits = pipeline.visit_mask, fit.predict_logits(*pipeline.designs)
    occupancy, detection = expit(logits[0]), expit(logits[1][visit_mask])
    simulator, rows, model_counts = DetectionSimulator(*logits, visit_mask), [], Counter[str]()
    batches = split_batches(simulation_count, pipeline.batch_size)
    for batch in track_batches(batches, "Checking" if progress else None):
        surveys = simulator.draw_detections(rng, batch.stop - batch.start)
        results = pipeline.fit(model, surveys), pipeline.cross_validate(model, surveys)
        for observed, refit, held_out in zip(surveys, *results, strict=True):
            if any(model_fit.status == Status.FAILED for model_fit in (refit, *held_out.fits)):
                rows.append([np.nan, False, np.nan, np.nan, np.nan])  # counts as not covering
                continue
            model_counts[get_model_name(refit.kind)] += 1
            derived_parameters = estimate_derived_parameters(
                designs, observed, held_out.predict_logits(*pipeline.designs)
            )
            mean, lower, upper = derived_parameters.loc[
                "mean_occupancy", ["estimate", "lower", "upper"]
            ]
            occupancy_logits, detection_logits = refit.predict_logits(*pipeline.designs)
            row = [
                mean - occupancy.mean(),
                lower <= occupancy.mean() <= upper,
                np.sqrt(np.mean((expit(occupancy_logits) - occupancy) ** 2)),
                np.sqrt(np.mean((expit(detection_logits[visit_mask]) - detection) ** 2)),
                is_detection_too_low(derived_parameters, len(visit_mask)),
            ]
            rows.append(row)
    values = pd.DataFrame(rows, columns=pd.Index(MEASURES, name="measure"), dtype=float)
    table = pd.DataFrame({"mean": values.mean(), "mcse": values.sem()})
    conclusion = _describe_performance(table, simulation_count)
    return FlexiblePerformanceSummary(
        table.reset_index(), dict(model_counts), simulation_count - model_counts.total(), conclusion
    )


def _describe_performance(table: pd.DataFrame, simulation_count: int) -> str:
    mean, (coverage, mcse) = table["mean"], table.loc["mean_occupancy_coverage"]
    cautions = []
    if not coverage + 2 * mcse >= 0.9:
        cautions.append("that interval undercovers, or is often not reported")
    if mean["detection_too_low"] > 0.1:
        cautions.append("detection is often too low to fix the level of occupancy")
    advice = f"Be cautious: {', and '.join(cautions)}. " if cautions else ""
    return (
        f"In {simulation_count:,} surveys like this one, a site's occupancy was typically off by"
        f" {mean['occupancy_rmse']:.2f}, and the 95% interval of mean occupancy covered the true"
        f" value {coverage:.0%} of the time. {advice}The truth here is the fit, which is smoother"
        " than nature, so real errors may be larger."
    )
