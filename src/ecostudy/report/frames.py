"""Build tidy frames of results, and average their rows with Monte Carlo standard errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecostudy.typing import Array


def build_measure_columns(names: Sequence[str], mean: Array, mcse: Array) -> dict[str, Array]:
    """Flatten `mean` and `mcse` into a `<name>` and a `<name>_mcse` column for each of `names`.

    Both arrays have shape (settings, measures, methods).
    """
    columns = {}
    for index, name in enumerate(names):
        columns[name], columns[f"{name}_mcse"] = mean[:, index].ravel(), mcse[:, index].ravel()
    return columns


def build_settings_frame(settings: Sequence[Any]) -> pd.DataFrame:
    """Build a frame with one row per setting, given as a model or a dict.

    A factor with both numeric and string levels is converted to strings.
    """
    frame = pd.DataFrame(
        [setting if isinstance(setting, dict) else setting.model_dump() for setting in settings]
    )
    for name in frame.columns[frame.dtypes == "object"]:
        if frame[name].isna().all():
            frame[name] = np.nan
        else:
            frame[name] = frame[name].map(
                lambda value: f"{value:.10g}" if isinstance(value, int | float) else value
            )
    return frame


def build_labelled_frame(
    settings: pd.DataFrame, labels: pd.DataFrame, values: dict[str, Array]
) -> pd.DataFrame:
    """Cross-join `settings` with `labels`, and append the columns in `values`."""
    return pd.concat([settings.merge(labels, how="cross"), pd.DataFrame(values)], axis=1)


def pool_rows(
    frame: pd.DataFrame,
    by: Sequence[str],
    measures: Sequence[str],
    counts: Sequence[str] = (),
    *,
    failures: Sequence[str] = ("failed",),
) -> pd.DataFrame:
    """Average `measures` over the independent rows that share `by`, and sum `counts`.

    Rows have equal weights, so the standard error is √(Σ mcse²) / n. A row whose measure is NaN is
    excluded, unless one of its `failures` columns is positive. The mean is then NaN, because
    averaging only the settings in which a method succeeded would be biased in its favour.
    """
    group_indices = _compute_group_indices(frame, by)
    order = group_indices.argsort(kind="stable")
    group_starts = np.flatnonzero(np.diff(group_indices[order], prepend=-1))

    def sum_by_group(values: Array) -> Array:
        return np.add.reduceat(values[order], group_starts)

    has_failures = np.zeros(len(frame), dtype=bool)
    for name in frame.columns.intersection(failures):
        has_failures |= frame[name].to_numpy() > 0
    pooled = {name: frame[name].array[order[group_starts]] for name in by}
    pooled |= {name: sum_by_group(frame[name].to_numpy()) for name in counts}
    for name in measures:
        values, standard_errors = (
            frame[column].to_numpy(dtype=float) for column in (name, f"{name}_mcse")
        )
        has_value = ~np.isnan(values)
        row_counts = np.where(
            sum_by_group(has_failures & ~has_value) > 0, np.nan, sum_by_group(has_value)
        )
        with np.errstate(all="ignore"):
            pooled[name] = sum_by_group(np.where(has_value, values, 0.0)) / row_counts
            pooled[f"{name}_mcse"] = (
                np.sqrt(sum_by_group(np.where(has_value, standard_errors**2, 0.0))) / row_counts
            )
    return pd.DataFrame(pooled)


def pool_clustered_rows(
    frame: pd.DataFrame,
    by: Sequence[str],
    measures: Sequence[str],
    counts: Sequence[str] = (),
    *,
    draw_factor: str,
    design_factors: Sequence[str],
    failures: Sequence[str] = ("failed",),
) -> pd.DataFrame:
    """Average as `pool_rows` does, with standard errors clustered by random draw.

    The factor `draw_factor` indexes random draws that designs may share. A design is a combination
    of the levels of `design_factors`, and designs have equal weights. The standard error is
    estimated from the variation between draws, each summed over its designs. A design with a single
    draw contributes its own Monte Carlo standard error.
    """
    group_indices, values = _compute_group_indices(frame, by), frame[list(measures)]
    by_design = values.groupby(_compute_group_indices(frame, [*by, *design_factors]))
    draw_counts = by_design.transform("count").where(values.notna())
    weights = 1 / draw_counts / (1 / draw_counts).groupby(group_indices).transform("sum")
    weighted_residuals = (
        weights * (values - by_design.transform("mean")) * np.sqrt(draw_counts / (draw_counts - 1))
    )
    cluster_sums = (
        weighted_residuals.where(draw_counts > 1, 0.0)
        .groupby([group_indices, frame[draw_factor].to_numpy()])
        .sum()
    )
    standard_errors = frame[[f"{name}_mcse" for name in measures]].to_numpy()
    single_draw_variances = (weights * standard_errors).pow(2).where(draw_counts == 1, 0.0)
    cluster_variances = cluster_sums.pow(2).groupby(level=0).sum()
    within_variances = single_draw_variances.groupby(group_indices).sum(skipna=False)
    variances = cluster_variances + within_variances
    pooled = pool_rows(frame, by, measures, counts, failures=failures)
    means = (weights * values).groupby(group_indices).sum().where(pooled[list(measures)].notna())
    mcse = np.sqrt(variances).where(np.isfinite(means))
    return pooled.assign(**means, **mcse.add_suffix("_mcse"))


def _compute_group_indices(frame: pd.DataFrame, by: Sequence[str]) -> Array:
    """Return each row's group index, in order of first appearance. Shape (rows,)."""
    return frame.groupby(list(dict.fromkeys(by)), sort=False, dropna=False).ngroup().to_numpy()
