"""Adapt users' estimators, truths and measures to the interfaces of the occupancy model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ecostudy.engine.plugins.calls import CallContext, Function, Plugin
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.plugins.validation import (
    UnexpectedValueError,
    check_array,
    check_callable,
    check_probabilities,
)
from ecostudy.occupancy.model.logistic import build_direct_estimator
from ecostudy.occupancy.model.predictors import Predictor, PredictorModel
from ecostudy.occupancy.model.protocols import Estimates, EstimatorOptions, LinearModel, SurveyData
from ecostudy.occupancy.model.selection.tuning import tune_penalty
from ecostudy.occupancy.model.simulate import logit
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.model.solvers.direct import build_solver_result
from ecostudy.occupancy.study.measures.measure import EvaluationContext, Measure, Outcome
from ecostudy.typing import Array


@dataclass(frozen=True)
class Estimate:
    """The result of a plug-in occupancy estimator, as an alternative to bare coefficients.

    At least one of `coefficients` and `predict` is required.

    Parameters
    ----------
    coefficients : array_like of shape (coefficients,), optional
        Occupancy coefficients, then detection coefficients, on the logit scale and each with its
        intercept first. They also give the predictions if `predict` is omitted.
    standard_errors : array_like of shape (coefficients,), optional
        Standard errors, for the coverage of the coefficients. Ignored if `covariance` is given.
    covariance : array_like of shape (coefficients, coefficients), optional
        The covariance matrix of the coefficients. The coverage of mean occupancy requires it,
        unless occupancy is constant.
    predict : callable, optional
        Takes a site design of shape (sites, terms) and a visit design of shape (sites, visits,
        terms). Returns the occupancy probabilities, of shape (sites,), and the detection
        probabilities, of shape (sites, visits), or None if detection is not modelled.

    Examples
    --------
    The naive estimator treats a site as occupied only if it has a detection:

    >>> import numpy as np
    >>> from ecostudy import Estimate
    >>> def fit_naive(site_design, visit_design, observed, lambda_occupancy, lambda_detection):
    ...     rate = (observed == 1).any(axis=1).mean()
    ...     return Estimate(predict=lambda sites, visits: (np.full(len(sites), rate), None))
    >>> site_design, visit_design = np.ones((2, 1)), np.ones((2, 2, 1))
    >>> estimate = fit_naive(site_design, visit_design, np.array([[1, 0], [0, 0]]), 0, 0)
    >>> estimate.predict(site_design, visit_design)
    (array([0.5, 0.5]), None)
    """

    coefficients: ArrayLike | None = None
    standard_errors: ArrayLike | None = None
    covariance: ArrayLike | None = None
    predict: Callable[[Array, Array], tuple[ArrayLike, ArrayLike | None]] | None = None


def create_predictor(
    plugin: Plugin, context: CallContext, predict: Function | None = None
) -> Predictor:
    """Wrap an estimator's `predict`, or else the truth `plugin`, as a function that gives logits.

    A failed call is recorded in `context` and gives NaN. Only an estimator may return NaN, or None
    for detection.
    """
    is_estimate = predict is not None

    def predict_probabilities(
        site_design: Array, visit_design: Array, function: Function
    ) -> tuple[Array, Array]:
        pair = (predict or function)(site_design.copy(), visit_design.copy())
        shapes = visit_design.shape[:1], visit_design.shape[:2]
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            expected = (
                f"occupancy and detection probabilities, of shapes {shapes[0]} and {shapes[1]}"
            )
            raise UnexpectedValueError(expected, pair)
        detection = np.nan if is_estimate and pair[1] is None else pair[1]
        return (
            check_probabilities(pair[0], shapes[0], "occupancy", allow_nan=is_estimate),
            check_probabilities(detection, shapes[1], "detection", allow_nan=is_estimate),
        )

    def compute_logits(site_design: Array, visit_design: Array) -> tuple[Array, Array]:
        pair = plugin.run(
            context,
            partial(predict_probabilities, site_design, visit_design),
            step=int(is_estimate),
        )
        if pair is None:
            return np.full(len(site_design), np.nan), np.full(visit_design.shape[:2], np.nan)
        return logit(pair[0]), logit(pair[1])

    return compute_logits


def _create_linear_predictor(coefficients: Array) -> Predictor:
    """Return the logistic model's predictor for one vector of `coefficients`."""

    def compute_logits(site_design: Array, visit_design: Array) -> tuple[Array, Array]:
        logits = LinearModel(coefficients[None, None]).predict_logits(
            site_design[None], visit_design[None]
        )
        return logits.occupancy[0, 0], logits.detection[0, 0].T

    return compute_logits


@dataclass(frozen=True)
class PluginEstimator:
    """An `Estimator` that calls a user's function for one survey and one λ pair at a time."""

    plugin: Plugin
    options: EstimatorOptions
    contexts: Array  # of `CallContext`, which broadcast to (surveys, λ pairs)

    def fit(self, data: SurveyData, lambdas: Array, rough: bool = False) -> Estimates:
        """Fit each survey at each (occupancy, detection) pair on the last axis of `lambdas`.

        The reported objective and gradient norm are those of the ridge-penalised likelihood at the
        plug-in's coefficients. `rough` belongs to the `Estimator` protocol, and is ignored.
        """
        coefficient_count, shape = sum(data.packed.term_counts), (len(data), lambdas.shape[-2])
        functions = np.full(shape, None, dtype=object)
        coefficients = np.full((*shape, coefficient_count), np.nan)
        covariances: dict[tuple[int, int], Array] = {}
        for (survey_index, pair_index), context in np.ndenumerate(
            np.broadcast_to(self.contexts, shape)
        ):
            lambda_pair = np.broadcast_to(lambdas, (*shape, 2))[survey_index, pair_index]
            if result := self._fit_survey(
                context,
                data.take(slice(survey_index, survey_index + 1)),
                lambda_pair,
                coefficient_count,
            ):
                (
                    functions[survey_index, pair_index],
                    coefficients[survey_index, pair_index],
                    covariance,
                ) = result
                if covariance is not None:
                    covariances[survey_index, pair_index] = covariance

        def stack_covariances() -> Array:
            stacked = np.full((*shape, coefficient_count, coefficient_count), np.nan)
            for index, covariance in covariances.items():
                stacked[index] = covariance
            return stacked

        is_boundary = np.abs(coefficients).max(axis=2) >= self.options.bound
        status = np.where(is_boundary, Status.BOUNDARY, Status.CONVERGED)
        status[~functions.astype(bool)] = Status.FAILED
        ridge = build_direct_estimator(self.options).build_penalty(data.packed.term_counts, lambdas)
        fits = build_solver_result(data.packed, ridge, coefficients, np.zeros_like(status), status)
        return Estimates(
            model=PredictorModel(functions, coefficients),
            status=status,
            iterations=fits.iterations,
            objective=fits.objective,
            gradient_norm=fits.gradient_norm,
            covariance=stack_covariances,
            has_interval_method=np.reshape(
                [index in covariances for index in np.ndindex(shape)], shape
            ),
        )

    def choose_lambdas(
        self, data: SurveyData, lambdas: Array, folds: int | None, rngs: Sequence[Generator]
    ) -> Array:
        """Return the index into `lambdas` that cross-validation selects for each survey.

        Surveys are tuned one at a time, so that messages are recorded in each survey's context.
        """
        choices = []
        for index, context in enumerate(self.contexts[:, 0]):
            fold_context, survey_slice = context.create_child(), slice(index, index + 1)
            estimator = replace(self, contexts=np.array(fold_context))
            choices.append(
                tune_penalty(
                    estimator, data.take(survey_slice), lambdas, folds, rngs[survey_slice]
                ).best_index
            )
            context.merge_as_warnings(fold_context, "in cross-validation, ")
        return np.concatenate(choices)

    def _fit_survey(
        self, context: CallContext, data: SurveyData, lambda_pair: Array, coefficient_count: int
    ) -> tuple[Predictor, Array, Array | None] | None:
        """Fit one survey; return (predictor, coefficients, covariance), or None on failure."""
        site_indices = np.arange(data.observed.shape[1])
        site_indices = site_indices if data.weight is None else site_indices[data.weight[0]]
        # Integer indexing copies, so a plug-in that modifies its arguments affects no other fit.
        arrays = [
            array[0, site_indices] for array in (data.site_design, data.visit_design, data.observed)
        ]
        estimate = self.plugin.run(
            context,
            lambda estimator: _check_estimate(
                estimator(*arrays, *lambda_pair.tolist()), coefficient_count
            ),
        )
        if estimate is None:
            return None
        predict, coefficients, covariance = estimate
        if coefficients is None:
            coefficients = np.full(coefficient_count, np.nan)
        elif not np.isfinite(coefficients).all():
            context.add_failure(f"{self.plugin.label} returned a coefficient that is not finite")
            return None
        if predict is None:
            return _create_linear_predictor(coefficients), coefficients, covariance
        return create_predictor(self.plugin, context, predict), coefficients, covariance


def _check_estimate(
    value: Any, coefficient_count: int
) -> tuple[Function | None, Array | None, Array | None]:
    """Validate an estimator's return value, and unpack it as (predict, coefficients, covariance).

    Absent fields are None. Standard errors become a covariance matrix with NaN off the diagonal.
    """
    estimate = value if isinstance(value, Estimate) else Estimate(value)
    predict = coefficients = covariance = None
    if estimate.predict is not None:
        predict = check_callable(estimate.predict, "a function as `predict`")
    if estimate.coefficients is not None or predict is None:
        coefficients = check_array(
            estimate.coefficients, (coefficient_count,), f"{coefficient_count} coefficients"
        )
    if estimate.covariance is not None:
        covariance = check_array(
            estimate.covariance, (coefficient_count, coefficient_count), "a covariance matrix"
        )
    elif estimate.standard_errors is not None:
        standard_errors = check_array(
            estimate.standard_errors, (coefficient_count,), f"{coefficient_count} standard errors"
        )
        covariance = np.where(np.eye(coefficient_count), standard_errors**2, np.nan)
    return predict, coefficients, covariance


def load_plugin_measure(reference: str) -> Measure[EvaluationContext]:
    """Load a function of an `Outcome`, or a `Measure` of one, and adapt it to batches of fits."""
    loaded = load_code(reference)
    measure: Measure[Any] = loaded if isinstance(loaded, Measure) else Measure(loaded)
    if not callable(measure.function):
        raise ValueError(f"{reference} must be a function, or a Measure of a function")
    if measure.better not in (None, "lower", "higher"):
        raise ValueError(f"{reference}: better must be 'lower' or 'higher', not {measure.better!r}")
    plugin = Plugin("measure", reference, 1, measure.function)

    def call_measure(outcome: Outcome, function: Function) -> Array | None:
        value = function(outcome)
        return None if value is None else check_array(value, (), "one number or None")

    def evaluate_fits(evaluation: EvaluationContext) -> Array:
        assert evaluation.contexts is not None
        values = np.full(evaluation.occupancy.shape[:2], np.nan)
        for index in zip(*np.nonzero(~np.isnan(evaluation.occupancy).any(axis=2)), strict=True):
            context = evaluation.contexts[index].create_child()
            value = plugin.run(context, partial(call_measure, _build_outcome(evaluation, *index)))
            # A failure is only a warning, since the fit's other measures remain valid.
            evaluation.contexts[index].merge_as_warnings(context)
            values[index] = np.nan if value is None else value
        return values

    label = measure.label or reference.rpartition(":")[2].replace("_", " ")
    return replace(measure, function=evaluate_fits, label=label)


def _build_outcome(evaluation: EvaluationContext, replicate_index: int, fit_index: int) -> Outcome:
    """Copy the arrays of one fit, so that a plug-in cannot modify those of other measures."""

    def copy_if_available(values: Array) -> Array | None:
        return None if np.isnan(values).all() else values.copy()

    return Outcome(
        occupancy=evaluation.occupancy[replicate_index, fit_index].copy(),
        true_occupancy=evaluation.truth.occupancy[replicate_index, 0].copy(),
        occupied=evaluation.test.occupied[replicate_index].copy(),
        detection=copy_if_available(evaluation.detection[replicate_index, fit_index].T),
        true_detection=evaluation.truth.detection[replicate_index, 0].T.copy(),
        observed=evaluation.test.observed[replicate_index].copy(),
        posterior=copy_if_available(evaluation.likelihood.posterior[replicate_index, fit_index]),
        coefficients=copy_if_available(evaluation.model.coefficients[replicate_index, fit_index]),
        true_coefficients=copy_if_available(evaluation.truth.model.coefficients[0, 0]),
    )
