"""Simulate series, choose a candidate by each criterion, and score its forecast."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ecostudy.numerics.random_streams import Task, index_columns
from ecostudy.population.model.family import CandidateFits
from ecostudy.population.model.linear.least_squares import fit_nested
from ecostudy.population.model.linear.ricker import LINEAR_FAMILY, RICKER_CANDIDATES
from ecostudy.population.model.projection import project_log_size
from ecostudy.population.model.simulate import (
    Dynamics,
    SimulatedSeries,
    SimulationShape,
    simulate_series,
)
from ecostudy.population.study.config.generators import GENERATORS
from ecostudy.population.study.config.settings import STATUSES, RickerConfig, RickerSetting
from ecostudy.population.study.messages import MessageTable, SeriesContexts
from ecostudy.population.study.plugins import load_plugin_generator
from ecostudy.population.study.selection import fit_study_candidates, select_candidates
from ecostudy.typing import Array

_BATCH_NORMALS = 400_000
_BATCH_SERIES = 2_000


def _get_shape(setting: RickerSetting) -> SimulationShape:
    return SimulationShape(
        setting.series_length - setting.lost_rows,
        setting.horizon,
        setting.test_draws,
        setting.count_sd > 0,
    )


def _get_dynamics(setting: RickerSetting) -> tuple[float, ...]:
    """Return the fields of `Dynamics` for `setting`, in order.

    The growth rate is 0 for a plug-in generator, which supplies the entire expected growth.
    """
    a, b, built_in = setting.growth_rate, setting.density_effect, GENERATORS.get(setting.model)
    covariate_count = built_in.covariate_count if built_in else 0
    return (
        -a / b if isinstance(setting.initial_size, str) else setting.initial_size,
        a if built_in else 0.0,
        b,
        setting.theta,
        *(setting.covariate_effect if index < covariate_count else 0.0 for index in range(2)),
        setting.noise_sd,
        setting.count_sd,
        setting.autocorrelation,
    )


def _compute_block_size(shape: SimulationShape) -> int:
    """Compute the number of replicates per random stream. Changing this changes every result."""
    return max(1, min(250, 1_000_000 // sum(shape.normal_counts)))


def draw_series(
    config: RickerConfig, tasks: list[Task], contexts: SeriesContexts
) -> SimulatedSeries:
    """Simulate the series of `tasks`, which must have the same shape and feedback function."""
    shape, series_counts = _get_shape(tasks[0].setting), [len(task.replicates) for task in tasks]
    normals = np.empty((sum(series_counts), sum(shape.normal_counts)))
    start, block_size = 0, _compute_block_size(shape)
    for task, series_count in zip(tasks, series_counts, strict=True):
        task.fill_normals(normals[start : start + series_count], block_size)
        start += series_count
    dynamics = Dynamics(
        *np.array([_get_dynamics(task.setting) for task in tasks]).T.repeat(series_counts, 1)
    )
    setting = tasks[0].setting
    if setting.model in GENERATORS:
        feedback = GENERATORS[setting.model].feedback(dynamics)
    else:
        feedback = load_plugin_generator(
            config.generators[setting.model], setting, contexts.generator
        )
    return simulate_series(shape, dynamics, feedback, normals)


def replay_replicate(config: RickerConfig, task: Task) -> dict[str, Any]:
    """Regenerate the series in `task`, with the fitted coefficients of each linear candidate."""
    series, coefficients = draw_series(config, [task], SeriesContexts(config, [task])), {}
    log_unit = series.transitions.log_size.max()
    for candidate in dict.fromkeys([*RICKER_CANDIDATES, *config.candidate_specs]):
        if candidate.family == LINEAR_FAMILY:
            terms: Any = candidate.specification
            fits = fit_nested(LINEAR_FAMILY.build_table(terms, series.transitions, log_unit))
            units = [np.exp(-log_unit) if term.density == "N" else 1.0 for term in terms]
            coefficients[candidate.name] = fits.compute_coefficients()[:, -1, 0] * units
    return {
        "log_count": series.log_count[0],
        "covariates": series.covariates[0].T,
        "future_log_size": series.future[:, 0],
        "coefficients": coefficients,
    }


def group_batches(tasks: list[Task]) -> Iterator[tuple[list[Task], Array]]:
    """Regroup `tasks` by shape and feedback function, in batches that fit the CPU cache.

    Yields each batch with its series' row indices in the original order of `tasks`. A task is split
    only at multiples of the random stream's block size.
    """
    by_shape: dict[tuple[SimulationShape, object], list[tuple[Task, int]]] = defaultdict(list)
    first_row = 0
    for task in tasks:
        built_in = GENERATORS.get(task.setting.model)
        feedback = built_in.feedback if built_in else task.setting.key
        by_shape[_get_shape(task.setting), feedback].append((task, first_row))
        first_row += len(task.replicates)
    for (shape, _), entries in by_shape.items():
        block_size = _compute_block_size(shape)
        batch_size = block_size * max(
            1, min(_BATCH_NORMALS // sum(shape.normal_counts), _BATCH_SERIES) // block_size
        )
        batch: list[Task] = []
        row_indices: list[Array] = []
        series_count = 0
        for task, first_row in entries:
            start, stop = task.replicates.start, task.replicates.stop
            for batch_start in range(start - start % block_size, stop, batch_size):
                replicates = range(max(batch_start, start), min(batch_start + batch_size, stop))
                if series_count + len(replicates) > batch_size:
                    yield batch, np.concatenate(row_indices)
                    batch, row_indices, series_count = [], [], 0
                batch.append(Task(task.setting, replicates, task.seed))
                row_indices.append(
                    np.arange(replicates.start, replicates.stop) + (first_row - start)
                )
                series_count += len(replicates)
        yield batch, np.concatenate(row_indices)


def compute_forecast_errors(series: SimulatedSeries, fits: CandidateFits, chosen: Array) -> Array:
    """Compute the forecast of ln N minus the mean of the test draws.

    `chosen` holds row indices into `fits`. It and the result have shape (methods, series).
    """
    future_covariates = np.ascontiguousarray(series.covariates.T[series.log_count.shape[1] - 1 :])
    start = np.broadcast_to(series.log_count[:, -1], fits.empirical_risk.shape)
    forecasts = project_log_size(
        fits.growth, start, future_covariates, np.zeros((len(future_covariates), *start.shape))
    )[-1]
    with np.errstate(all="ignore"):
        return np.take_along_axis(forecasts, chosen, 0) - series.future.mean(axis=0)


def compute_forecast_risk(series: SimulatedSeries, errors: Array, chosen: Array) -> Array:
    """Compute the forecasts' mean squared error over the test draws, from their `errors`.

    The risk is infinite where a forecast overflowed, and NaN where `chosen` is negative.
    """
    with np.errstate(all="ignore"):
        risk = errors**2 + series.future.var(axis=0)
    risk[np.isnan(risk)] = np.inf  # the forecast overflowed
    return np.where(chosen < 0, np.nan, risk)


def simulate_tasks(config: RickerConfig, tasks: list[Task]) -> dict[str, Array]:
    """Simulate `tasks`; return the stored columns, with a row for each series and criterion."""
    criterion_count = len(config.criteria)
    series_count = sum(len(task.replicates) for task in tasks)
    selected, status = np.empty((2, series_count, criterion_count), dtype=np.int8)
    risk = np.empty((series_count, criterion_count), dtype=np.float32)
    messages = MessageTable(series_count, criterion_count)
    for batch, row_indices in group_batches(tasks):
        contexts = SeriesContexts(config, batch)
        series = draw_series(config, batch, contexts)
        fits = fit_study_candidates(config, series.transitions, contexts)
        chosen = select_candidates(config, fits, series.log_count.shape[1] - 1, contexts)
        is_invalid = series.is_extinct | series.has_overflowed
        chosen[:, is_invalid] = -1
        with np.errstate(over="ignore"):
            risk[row_indices] = compute_forecast_risk(
                series, compute_forecast_errors(series, fits, chosen), chosen
            ).T
        batch_status = (chosen < 0) * STATUSES.index("failed")
        batch_status[:, series.is_extinct] = STATUSES.index("died out")
        batch_status[:, series.has_overflowed] = STATUSES.index("overflowed")
        # `local` has a row of `fits` for each criterion; map them all to the last candidate.
        selected[row_indices] = np.minimum(chosen, len(config.candidate_specs) - 1).T
        status[row_indices] = batch_status.T
        messages.add(contexts, row_indices, is_invalid, chosen < 0)
    return {
        **index_columns(tasks, criterion_count),
        "criterion": np.tile(np.arange(criterion_count, dtype=np.int8), series_count),
        "status": status.ravel(),
        "selected": selected.ravel(),
        "risk": risk.ravel(),
        **(messages.to_columns() if config.list_all_plugins() else {}),
    }
