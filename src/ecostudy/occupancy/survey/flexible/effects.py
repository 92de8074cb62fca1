"""Partial dependence and permutation importance of a flexible model's covariates."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from ecostudy.errors import InputError
from ecostudy.occupancy.model.flexible.result import FlexibleFit
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.survey.flexible.pipeline import (
    FlexiblePipeline,
    HeldOutFits,
)
from ecostudy.occupancy.survey.formula.design import Design, assign_column
from ecostudy.occupancy.survey.inference.pipeline import expand_by_visit
from ecostudy.occupancy.survey.report.figures import has_levels
from ecostudy.typing import Array

_MAX_AVERAGED_ROWS = 400
_GRID_POINT_COUNT = 25  # evenly spaced, plus as many quantiles, where trees have their splits
_TARGET_PERMUTED_SITES = 5_000  # a smaller survey is permuted repeatedly, up to this total
_MAX_PERMUTATIONS = 20


def _compute_scaled_columns(
    pipeline: FlexiblePipeline, design: Design, rows: pd.DataFrame
) -> Array:
    """Return the scaled columns of synthetic `rows`; NaN if undefined, as log(a - b) can be."""
    submodel = design.formula.submodel
    try:
        return pipeline.scale_columns(design.compute_matrix(rows, ""), submodel)
    except InputError:
        return np.full((len(rows), pipeline.scalings[submodel].columns.shape[1]), np.nan)


def compute_partial_dependence(
    pipeline: FlexiblePipeline, designs: dict[str, Design], fit: FlexibleFit, rng: Generator
) -> pd.DataFrame:
    """Compute the mean probability over sampled rows, with a covariate fixed at each grid value."""
    frames = []
    for (submodel, design), surface in zip(
        designs.items(), (fit.occupancy, fit.detection), strict=True
    ):
        rows = design.data.iloc[rng.permutation(len(design.data))[:_MAX_AVERAGED_ROWS]]
        for name, values in design.data.items():
            grid = np.array(values.drop_duplicates().sort_values())
            if not has_levels(design, name) and len(grid) > 2 * _GRID_POINT_COUNT:
                quantile_levels = np.linspace(0, 1, _GRID_POINT_COUNT)
                uniform_grid = np.linspace(values.min(), values.max(), _GRID_POINT_COUNT)
                grid = np.union1d(
                    uniform_grid, np.quantile(values, quantile_levels, method="nearest")
                )
            grid_rows = assign_column(pd.concat([rows] * len(grid)), name, grid.repeat(len(rows)))
            logits = surface(_compute_scaled_columns(pipeline, design, grid_rows))
            mean = expit(logits).reshape(len(grid), -1).mean(axis=1)
            labels = {"part": submodel, "covariate": name, "value": grid.astype(object)}
            frames.append(pd.DataFrame({**labels, "probability": mean}))
    return pd.concat(frames, ignore_index=True)


def compute_importance(
    pipeline: FlexiblePipeline,
    designs: dict[str, Design],
    observed: Array,
    held_out: HeldOutFits,
    rng: Generator,
) -> pd.DataFrame:
    """Compute the decrease in held-out log score per site when each covariate is permuted.

    No standard error is given: the one over sites omits the variance of the fit, and is about half
    the true value.
    """
    baseline = held_out.score_sites(observed, *pipeline.designs)
    permutation_count = int(np.clip(_TARGET_PERMUTED_SITES // len(observed), 1, _MAX_PERMUTATIONS))

    def compute_permutation_loss(submodel: str, name: str) -> Array:
        data = designs[submodel].data
        permuted = assign_column(data, name, data[name].array[rng.permutation(len(data))])
        columns = _compute_scaled_columns(pipeline, designs[submodel], permuted)
        site_design, visit_design = pipeline.designs
        if submodel == SUBMODELS[0]:
            site_design = columns
        else:
            visit_design = expand_by_visit(columns, pipeline.visit_mask)
        return baseline - held_out.score_sites(observed, site_design, visit_design)

    rows = []
    for submodel, design in designs.items():
        for name in design.data:
            rows.append(
                (
                    submodel,
                    name,
                    np.mean(
                        [compute_permutation_loss(submodel, name) for _ in range(permutation_count)]
                    ),
                )
            )
    table = pd.DataFrame(rows, columns=["part", "covariate", "importance"])
    return table.sort_values(["part", "importance"], ascending=False, ignore_index=True)
