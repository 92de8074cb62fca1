"""Fit every method to simulated training sets, and evaluate the measures of each fit."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ecostudy.engine.plugins.calls import CallContext, Plugin, format_messages
from ecostudy.numerics.batching import split_batches
from ecostudy.numerics.random_streams import Task, index_columns
from ecostudy.occupancy.model.estimators import ESTIMATORS
from ecostudy.occupancy.model.protocols import (
    Estimates,
    Estimator,
    EstimatorOptions,
    SurveyData,
    split_tiles,
)
from ecostudy.occupancy.model.selection.tuning import tune_penalty
from ecostudy.occupancy.model.simulate import SimulatedSurvey
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.study.config.methods import Method
from ecostudy.occupancy.study.config.settings import BAYES_COLUMNS, NO_DETECTIONS, OccupancyConfig
from ecostudy.occupancy.study.generating_models import (
    FOLDS,
    TEST,
    TRAINING,
    GeneratingModel,
    build_generating_model,
    draw_surveys,
)
from ecostudy.occupancy.study.measures.classification import SCORES
from ecostudy.occupancy.study.measures.measure import EvaluationContext
from ecostudy.occupancy.study.plugins import PluginEstimator
from ecostudy.typing import Array

_BATCH_CELLS = 1_000_000
_FIT_VALUE_COLUMNS = ("estimates", "standard_errors", "objective", "gradient_norm")
_BatchColumns = dict[str, Array]  # each shaped (training sets, arms, ...)


class _MethodFits(NamedTuple):
    """One method's fits to a batch of training sets."""

    estimates: Estimates
    lambdas: Array  # (training sets, fits, 2)
    covariance: Array | None
    contexts: Array | None  # (training sets, fits) of `CallContext`, if the study has plug-ins


def _create_contexts(config: OccupancyConfig, task: Task) -> list[CallContext]:
    return [
        CallContext(task.seed, task.setting, replicate, config.on_error)
        for replicate in task.replicates
    ]


def replay_replicate(config: OccupancyConfig, task: Task) -> dict[str, Any]:
    """Regenerate the training set, true coefficients and test set of the replicate in `task`."""
    generating_model = build_generating_model(task.setting, config.truths)
    contexts = _create_contexts(config, task)

    def draw_arrays(purpose: int) -> dict[str, Array]:
        surveys = draw_surveys(task, generating_model, task.replicates, purpose, contexts)
        return {name: values[0] for name, values in surveys._asdict().items()}

    training, test = draw_arrays(TRAINING), draw_arrays(TEST)
    return {**training, "truth": generating_model.coefficients, "test": test}


def simulate_tasks(config: OccupancyConfig, tasks: list[Task]) -> dict[str, Any]:
    """Simulate and fit `tasks`; return the stored columns, with a row per replicate and arm."""
    chunks_by_column = defaultdict(list)
    for task in tasks:
        generating_model = build_generating_model(task.setting, config.truths)
        batch_size = _BATCH_CELLS // task.setting.cell_count
        for row_slice in split_batches(len(task.replicates), batch_size):
            batch = task._replace(replicates=task.replicates[row_slice])
            contexts = _create_contexts(config, batch)  # for the truth's messages
            training = draw_surveys(task, generating_model, batch.replicates, TRAINING, contexts)
            data = SurveyData(*training[:3])
            method_fits = [
                _fit_method(config, method, batch, data, contexts) for method in config.methods
            ]
            batch_columns = _evaluate_fits(
                config, batch, generating_model, training, method_fits, contexts
            )
            _exclude_no_detections(config, batch_columns, training)
            if config.list_all_plugins():
                batch_columns |= _collect_messages(config, batch_columns, method_fits, contexts)
            for name, values in batch_columns.items():
                row_count = len(data) * len(config.arms)
                chunks_by_column[name].append(values.reshape(row_count, *values.shape[2:]))
    columns = {
        name: chunks if chunks[0].ndim > 1 else np.concatenate(chunks)
        for name, chunks in chunks_by_column.items()
    }
    return {**columns, **index_columns(tasks, len(config.arms))}


def _fit_method(
    config: OccupancyConfig,
    method: Method,
    task: Task,
    data: SurveyData,
    contexts: list[CallContext],
) -> _MethodFits:
    """Fit `method` to a batch of training sets, at each λ pair or at the cross-validated one."""
    options = EstimatorOptions(method.l1_ratio, config.bound, method.max_iterations)
    grid, site_count = np.array(config.list_lambda_pairs(method)), task.setting.sites
    fit_contexts = None
    if config.list_all_plugins():
        fit_count = 1 if method.folds else len(grid)
        fit_contexts = np.array(
            [[context.create_child() for _ in range(fit_count)] for context in contexts]
        )
    estimator: Estimator
    if method.estimator in ESTIMATORS:
        estimator = ESTIMATORS[method.estimator](options)
    else:
        assert fit_contexts is not None
        estimator = PluginEstimator(Plugin("estimator", method.estimator, 5), options, fit_contexts)
    is_mean_scale = method.penalty_scale == "mean"
    lambdas = np.broadcast_to(grid, (len(data), *grid.shape))
    if method.folds:
        fold_count = None if method.folds == "sites" else method.folds
        # On the mean scale, λ is multiplied by the number of training sites in a fold.
        scale = (
            site_count * (1 - 1 / min(fold_count or site_count, site_count)) if is_mean_scale else 1
        )
        rngs = [task.stream(replicate, FOLDS) for replicate in task.replicates]
        if isinstance(estimator, PluginEstimator):
            best_indices = estimator.choose_lambdas(data, grid * scale, fold_count, rngs)
        else:
            best_indices = tune_penalty(estimator, data, grid * scale, fold_count, rngs).best_index
        lambdas = grid[best_indices, None]
    estimates = estimator.fit(data, lambdas * (site_count if is_mean_scale else 1))
    covariance = estimates.covariance() if config.has_intervals else None
    return _MethodFits(estimates, lambdas, covariance, fit_contexts)


def _exclude_no_detections(
    config: OccupancyConfig, columns: _BatchColumns, training: SimulatedSurvey
) -> None:
    """Add `detection_count`, and invalidate the excluded fits to surveys without a detection."""
    detection_counts = (training.observed > 0).sum(axis=(1, 2))
    columns["detection_count"] = np.repeat(detection_counts[:, None], len(config.arms), axis=1)
    if not detection_counts.all():
        is_excluding = np.array([method.excludes_no_detections for method in config.methods])
        is_excluded = (detection_counts[:, None] == 0) & is_excluding[columns["method"]]
        _invalidate_fits(config, columns, is_excluded, NO_DETECTIONS)


def _invalidate_fits(
    config: OccupancyConfig, columns: _BatchColumns, mask: Array, status: int
) -> None:
    """Set the `status` of the fits in `mask`, and their estimates and measures to NaN, in place."""
    columns["status"][mask] = status
    for name in (*_FIT_VALUE_COLUMNS, *config.active_measures):
        columns[name][mask] = np.nan


def _collect_messages(
    config: OccupancyConfig,
    columns: _BatchColumns,
    method_fits: list[_MethodFits],
    contexts: list[CallContext],
) -> _BatchColumns:
    """Return the message columns. Replicates whose truth failed are marked failed in `columns`."""
    fit_contexts = np.hstack(
        [fitted.contexts for fitted in method_fits if fitted.contexts is not None]
    )
    is_invalid = np.array([bool(context.failure) for context in contexts])
    _invalidate_fits(config, columns, is_invalid, Status.FAILED)
    columns["detection_count"][is_invalid] = -1
    for name in BAYES_COLUMNS:
        columns[name][is_invalid] = np.nan
    merged = []
    for (replicate_index, arm_index), fit_context in np.ndenumerate(fit_contexts):
        context = replace(contexts[replicate_index])
        status = columns["status"][replicate_index, arm_index]
        if status == Status.FAILED:
            context.merge(fit_context)
        elif status != NO_DETECTIONS:
            context.merge_as_warnings(fit_context)
        merged.append(context)
    return {
        name: np.array(texts, dtype=object).reshape(fit_contexts.shape)
        for name, texts in format_messages(merged).items()
    }


def _build_fit_columns(method_index: int, fitted: _MethodFits) -> _BatchColumns:
    """Return the stored columns that describe one method's fits, without the measures."""
    estimates, covariance = fitted.estimates, fitted.covariance
    standard_errors = np.empty((*estimates.status.shape, 0))
    if covariance is not None:
        standard_errors = np.sqrt(covariance.diagonal(axis1=2, axis2=3))
    return {
        "method": np.full(estimates.status.shape, method_index),
        "lambda_occupancy": fitted.lambdas[..., 0],
        "lambda_detection": fitted.lambdas[..., 1],
        "status": estimates.status,
        "iterations": estimates.iterations,
        "objective": estimates.objective,
        "gradient_norm": estimates.gradient_norm,
        "estimates": estimates.model.coefficients,
        "standard_errors": standard_errors,
    }


def _evaluate_fits(
    config: OccupancyConfig,
    task: Task,
    generating_model: GeneratingModel,
    training: SimulatedSurvey,
    method_fits: list[_MethodFits],
    contexts: list[CallContext],
) -> _BatchColumns:
    """Score each replicate's fits and the generating model on that replicate's test set.

    Returns the fit, measure and Bayes-rate columns. A fit that predicts NaN is marked as failed.
    """
    setting, shapes = task.setting, [fitted.estimates.status.shape for fitted in method_fits]
    method_columns = [
        _build_fit_columns(method_index, fitted)
        | {name: np.empty(shape) for name in config.active_measures}
        for method_index, (fitted, shape) in enumerate(zip(method_fits, shapes, strict=True))
    ]
    bayes = {f"bayes_{name}": np.empty((len(task.replicates), len(config.arms))) for name in SCORES}
    logits_per_fit = max(setting.sites, setting.test_sites) * (setting.visits + 1)
    for row_slice, fit_slices in split_tiles(len(task.replicates), max(shapes)[1], logits_per_fit):
        test = draw_surveys(
            task, generating_model, task.replicates[row_slice], TEST, contexts[row_slice]
        )
        true_model = generating_model.get_model(contexts[row_slice])
        truth_context = EvaluationContext(
            true_model, SimulatedSurvey(*(array[row_slice] for array in training)), test
        )
        for name, measure in SCORES.items():
            bayes[f"bayes_{name}"][row_slice] = measure.evaluate(truth_context)
        for (estimates, _, covariance, fit_contexts), columns in zip(
            method_fits, method_columns, strict=True
        ):
            for fit_slice in fit_slices:
                if fit_slice.start >= estimates.status.shape[1]:  # this method has fewer fits
                    break
                evaluation = EvaluationContext(
                    model=estimates.model.take(row_slice, fit_slice),
                    training=truth_context.training,
                    test=test,
                    truth_context=truth_context,
                    covariance=None if covariance is None else covariance[row_slice, fit_slice],
                    has_intervals=estimates.has_interval_method[row_slice, fit_slice]
                    & config.has_intervals,
                    contexts=None if fit_contexts is None else fit_contexts[row_slice, fit_slice],
                )
                is_failed = np.isnan(evaluation.logits.occupancy).any(axis=2)
                columns["status"][row_slice, fit_slice][is_failed] = Status.FAILED
                for name, measure in config.active_measures.items():
                    columns[name][row_slice, fit_slice] = np.where(
                        is_failed, np.nan, measure.evaluate(evaluation)
                    )
    return {
        name: np.hstack([columns[name] for columns in method_columns]) for name in method_columns[0]
    } | bayes
