"""Forecast each series by each local model, each global one, and the choice between them."""

from collections import defaultdict
from typing import Any

import numpy as np

from ecostudy.numerics.random_streams import Task, index_columns
from ecostudy.population.model.family import CandidateFits
from ecostudy.population.model.local.family import fit_local_family
from ecostudy.population.model.simulate import SimulatedSeries
from ecostudy.population.study.local_models import LocalConfig
from ecostudy.population.study.messages import MessageTable, SeriesContexts
from ecostudy.population.study.run import (
    compute_forecast_errors,
    compute_forecast_risk,
    draw_series,
    group_batches,
)
from ecostudy.population.study.selection import (
    create_local_model,
    fit_study_candidates,
    select_candidates,
)
from ecostudy.typing import Array

# Measure name → values of shape (series,). Measures that do not apply to a method are absent.
_MethodColumns = dict[str, Array]


def simulate_tasks(config: LocalConfig, tasks: list[Task]) -> dict[str, Any]:
    """Simulate `tasks`; return the stored columns, with a row for each series and method."""
    series_count, methods = sum(len(task.replicates) for task in tasks), config.methods
    values: dict[str, Array] = defaultdict(lambda: np.full((series_count, len(methods)), np.nan))
    messages = MessageTable(series_count, len(methods))
    for batch, row_indices in group_batches(tasks):
        contexts = SeriesContexts(config, batch)
        series = draw_series(config, batch, contexts)
        is_invalid = series.is_extinct | series.has_overflowed
        noise_sd = np.repeat(
            [task.setting.noise_sd for task in batch], [len(task.replicates) for task in batch]
        )
        for method_index, measures in enumerate(
            _evaluate_methods(config, series, noise_sd, contexts)
        ):
            for name, column in measures.items():
                values[name][row_indices, method_index] = column
                values[name][row_indices[is_invalid], method_index] = np.nan
        messages.add(contexts, row_indices, is_invalid, np.isnan(values["error"][row_indices]).T)
    return {
        **index_columns(tasks, len(methods)),
        "method": methods * series_count,
        **{name: table.ravel() for name, table in values.items()},
        **(messages.to_columns() if config.list_all_plugins() else {}),
    }


def _evaluate_methods(
    config: LocalConfig, series: SimulatedSeries, noise_sd: Array, contexts: SeriesContexts
) -> list[_MethodColumns]:
    """Forecast `series` by each of `config.methods`, and return their measures in that order.

    Errors are scaled by `noise_sd`, of shape (series,), and risks by its square.
    """
    data, step_count = series.transitions, series.log_count.shape[1] - 1

    def score_forecasts(fits: CandidateFits, chosen: Array) -> list[_MethodColumns]:
        errors = compute_forecast_errors(series, fits, chosen)
        errors[chosen < 0] = np.nan
        risks = compute_forecast_risk(series, errors, chosen) / noise_sd**2
        return [
            {"error": error / noise_sd, "relative_risk": risk, "log_relative_risk": np.log(risk)}
            for error, risk in zip(errors, risks, strict=True)
        ]

    method_columns = []
    for criterion in config.criteria:
        model = create_local_model(criterion)
        first_forecast = model.fit(data).forecast(
            series.log_count[:, -1], series.covariates[..., step_count].T
        )
        is_usable = first_forecast.neighbour_count > 0
        (measures,) = score_forecasts(
            fit_local_family([model], data, False), np.where(is_usable, 0, -1)[None]
        )
        measures["neighbours"] = np.where(
            is_usable, first_forecast.neighbour_count / step_count, np.nan
        )
        measures["line"] = np.where(is_usable, first_forecast.degree, np.nan)
        method_columns.append(measures)

    fits = fit_study_candidates(config.selection_config, data, contexts)
    global_count = len(config.candidate_specs) - 1
    global_indices = np.where(
        np.isnan(fits.empirical_risk[:global_count]), -1, np.arange(global_count)[:, None]
    )
    (chosen,) = select_candidates(config.selection_config, fits, step_count, contexts)
    method_columns += score_forecasts(fits, np.vstack([global_indices, chosen]))
    method_columns[-1]["local_chosen"] = np.where(chosen < 0, np.nan, chosen == global_count)
    return method_columns
