"""Leave-one-out by explicit refitting, for families without a closed form.

Each refit is one series of a batch.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.population.model.family import Growth, Transitions
from ecostudy.typing import Array

_CACHED_VALUES = 16_000  # per batch, so that a kernel's working arrays fit in the CPU cache
_REFIT_BATCH_VALUES = 500_000


def split_row_indices(
    row_count: int, step_count: int, max_values: int = _CACHED_VALUES
) -> Iterator[Array]:
    """Yield the indices of rows of `step_count` values, in batches of about `max_values` values."""
    for batch in split_batches(row_count, max_values // max(1, step_count)):
        yield np.arange(batch.start, batch.stop)


def compute_loo_residuals(fit: Callable[[Transitions], Growth], data: Transitions) -> Array:
    """Compute each step's growth minus its prediction by `fit` from the other steps.

    Returns (series, steps), with infinity where the other steps give no prediction.
    """
    series_count, step_count = data.growth.shape
    covariates = np.broadcast_to(data.covariates, (len(data.covariates), series_count, step_count))
    residuals, training_steps = np.empty((series_count, step_count)), np.arange(step_count - 1)
    for refits in split_row_indices(series_count * step_count, step_count, _REFIT_BATCH_VALUES):
        row, step = np.divmod(refits, step_count)
        training = row[:, None], training_steps + (training_steps >= step[:, None])
        growth = fit(
            Transitions(data.log_size[training], covariates[:, *training], data.growth[training])
        )
        with np.errstate(all="ignore"):
            predicted = growth(data.log_size[row, step], covariates[:, row, step])
            residuals[row, step] = data.growth[row, step] - predicted
    return np.where(np.isnan(residuals), np.inf, residuals)
