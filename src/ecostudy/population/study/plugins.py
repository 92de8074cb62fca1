"""Adapt users' candidates, generators and criteria to the interfaces of the population model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ecostudy.engine.design.grid import Setting
from ecostudy.engine.plugins.calls import BatchContexts, CallContext, Function, Plugin
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.plugins.validation import check_array, check_callable
from ecostudy.errors import InputError
from ecostudy.population.model import family
from ecostudy.population.model.family import CandidateFits, Growth, Transitions
from ecostudy.typing import Array
from ecostudy.validation import check_strings

# (N, covariates) → growth, for (n,) sizes and (n, 4) covariates
GrowthPredictor = Callable[[Array, Array], Array]
_FINITE_DIFFERENCE_STEP = 1e-4  # in ln N


@dataclass(frozen=True)
class Candidate:
    """A user-defined population model, to compete in a Ricker study or to pass to `vc_dimension`.

    List it under the config's `candidates` as `file.py:name`.

    Parameters
    ----------
    fit : callable
        Takes one series: population sizes N of shape (n,), covariates of shape (n, 4), and growth
        ln(N[t+1] / N[t]) of shape (n,). Returns a function that takes sizes and covariates, and
        returns the predicted growth.
    parameters : int
        The number of fitted parameters, without the noise variance. Must be positive.
    density_dependent : bool, default True
        Whether selecting this candidate counts as finding density dependence.
    nests : sequence of str, default ("M",)
        The names of the candidates that are special cases of this one. Nesting is transitive.
    capacity : float, optional
        The VC dimension that SRM uses. By default it is the number of parameters.

    Examples
    --------
    A model whose growth is linear in √N:

    >>> import numpy as np
    >>> from ecostudy import Candidate
    >>> def fit_square_root(size, covariates, growth):
    ...     coefficients = np.polyfit(np.sqrt(size), growth, 1)
    ...     return lambda size, covariates: np.polyval(coefficients, np.sqrt(size))
    >>> candidate = Candidate(fit_square_root, parameters=2)
    >>> size, growth = np.array([25.0, 100.0, 225.0]), np.array([0.5, 0.0, -0.5])
    >>> predict = candidate.fit(size, np.zeros((3, 4)), growth)
    >>> predict(np.array([64.0]), np.zeros((1, 4))).round(2)
    array([0.2])
    """

    fit: Callable[[Array, Array, Array], Callable[[Array, Array], ArrayLike]]
    parameters: int
    density_dependent: bool = True
    nests: Sequence[str] = ("M",)
    capacity: float | None = None


def check_candidate(candidate: object, reference: str) -> Candidate:
    """Validate a user's `Candidate`, and return it with `nests` as a tuple.

    `reference` identifies it in error messages.
    """
    if not isinstance(candidate, Candidate):
        raise InputError(f"{reference} is not an ecostudy.Candidate")
    if not isinstance(candidate.parameters, int) or candidate.parameters < 1:
        raise InputError(
            f"{reference}: parameters must be a positive integer, not {candidate.parameters!r}"
        )
    capacity = candidate.capacity
    if capacity is not None and not (isinstance(capacity, Real) and float(capacity) > 0):
        raise InputError(f"{reference}: capacity must be a number above 0, not {capacity!r}")
    return replace(candidate, nests=tuple(check_strings(f"{reference}: nests", candidate.nests)))


def load_plugin_candidate(reference: str) -> family.ModelSpec:
    """Load the `Candidate` at `reference` (`file.py:name`) as a member of the plug-in family."""
    candidate = check_candidate(load_code(reference), reference)
    name = reference.rpartition(":")[2]
    return family.ModelSpec(
        name,
        fit_plugins,
        reference,
        candidate.parameters,
        candidate.density_dependent,
        (*candidate.nests,),
    )


def _fit_series(fit: Function, size: Array, covariates: Array, growth: Array) -> GrowthPredictor:
    """Call a candidate's `fit` on one series; return a predictor that validates its output."""
    fitted = fit(size.copy(), covariates.copy(), growth.copy())
    predict = check_callable(fitted, "from `fit` a function of size and covariates")

    def predict_growth(new_size: Array, new_covariates: Array) -> Array:
        value = predict(new_size.copy(), new_covariates.copy())
        return check_array(value, new_size.shape, "predicted growth", broadcast=True)

    return predict_growth


def fit_plugins(
    specifications: Sequence[tuple[str, BatchContexts]], data: Transitions, leave_one_out: bool
) -> CandidateFits:
    """Fit plug-in candidates to each series of `data`; this implements the `Family` protocol.

    Each specification is a reference with the series' call contexts. The density slope is a forward
    difference in ln N at the largest observed size, averaged over the observed covariates. A
    candidate with at least as many parameters as steps is not fitted, and has NaN risk.
    """
    series_count, step_count = data.growth.shape
    with np.errstate(over="ignore"):
        sizes = np.exp(data.log_size)
    covariates, contexts = data.covariates.transpose(1, 2, 0), specifications[0][1]
    references = [reference for reference, _ in specifications]
    candidates: list[Candidate] = [load_code(reference) for reference in references]
    plugins = [
        Plugin("candidate", reference, 3, candidate.fit)
        for reference, candidate in zip(references, candidates, strict=True)
    ]
    risk, slope, loo_mse = np.full((3, len(candidates), series_count), np.nan)
    models: dict[tuple[int, int], GrowthPredictor] = {}
    forecast_steps = count(1)

    def fit_candidate(index: int, row: int, fit: Function) -> None:
        size, x, y = sizes[row], covariates[row], data.growth[row]
        predict = _fit_series(fit, size, x, y)
        max_size = np.full(step_count, size.max())
        perturbed_size = max_size * np.exp(_FINITE_DIFFERENCE_STEP)
        growth_change = predict(perturbed_size, x) - predict(max_size, x)
        residuals = y - predict(size, x)
        if leave_one_out:
            loo_mse[index, row] = np.mean(_compute_loo_residuals(fit, size, x, y) ** 2)
        risk[index, row], slope[index, row] = np.mean(residuals**2), np.mean(growth_change)
        models[index, row] = predict

    def predict_growth(log_size: Array, step_covariates: Array) -> Array:
        def predict_series(index: int, row: int, fit: Function) -> Array:
            return models[index, row](
                np.exp(log_size[index, row, None]), step_covariates[None, :, row]
            )

        predictions, step = np.full(log_size.shape, np.nan), next(forecast_steps)
        for index, row in models:
            context = contexts[row].create_child()
            value = plugins[index].run(context, partial(predict_series, index, row), step)
            contexts[row].merge_as_warnings(context, "in a forecast, ")
            predictions[index, row] = np.nan if value is None else value[0]
        return predictions

    is_fitted = np.array([candidate.parameters < step_count for candidate in candidates])
    with np.errstate(all="ignore"):
        for index in np.flatnonzero(is_fitted).tolist():
            for row in np.flatnonzero(np.isfinite(sizes + data.growth).all(axis=1)).tolist():
                plugins[index].run(contexts[row], partial(fit_candidate, index, row))
                if np.isnan(risk[index, row]):
                    contexts[row].add_failure(f"{plugins[index].label} predicted NaN")
    return CandidateFits(
        empirical_risk=risk,
        parameter_count=np.array([[candidate.parameters] for candidate in candidates]),
        vc_dimension=np.array(
            [[candidate.capacity or candidate.parameters] for candidate in candidates]
        ),
        slope=slope / _FINITE_DIFFERENCE_STEP,
        loo_risk=loo_mse if leave_one_out else None,
        growth=predict_growth,
        has_failed=np.isnan(risk[is_fitted]).any(axis=0),
    )


def _compute_loo_residuals(fit: Function, size: Array, covariates: Array, growth: Array) -> Array:
    """Compute one series' leave-one-out residuals, by refitting without each step in turn."""
    residuals = growth.copy()
    for step, training_mask in enumerate(~np.eye(len(growth), dtype=bool)):
        predict = _fit_series(
            fit, size[training_mask], covariates[training_mask], growth[training_mask]
        )
        residuals[step] -= predict(size[~training_mask], covariates[~training_mask])[0]
    return residuals


def compute_fitted_growth(
    candidate: Candidate, name: str, data: Transitions, contexts: Sequence[CallContext]
) -> Array:
    """Fit `candidate` to each series; return fitted growth (series, steps), NaN where it fails."""
    plugin, fitted = Plugin("candidate", name, 3, candidate.fit), np.full(data.growth.shape, np.nan)
    sizes, covariates = np.exp(data.log_size), data.covariates.transpose(1, 2, 0)

    def fit_row(row: int, fit: Function) -> None:
        size, x = sizes[row], covariates[row]
        fitted[row] = _fit_series(fit, size, x, data.growth[row])(size, x)

    with np.errstate(all="ignore"):
        for row, context in enumerate(contexts):
            plugin.run(context, partial(fit_row, row), step=fitted.shape[1])
    return fitted


def load_plugin_generator(reference: str, setting: Setting, contexts: BatchContexts) -> Growth:
    """Load a user's generator as a `Growth` function.

    The plug-in takes sizes of shape (n,), covariates of shape (n, 4) and `setting`. Each call of
    the returned function is the next year of the series in `contexts`.
    """
    plugin, years = Plugin("generator", reference, 3), count()

    def compute_growth(log_size: Array, covariates: Array) -> Array:
        series_covariates = np.broadcast_to(covariates.T, (*log_size.shape, len(covariates)))

        def call_generator(series_slice: slice, generator: Function) -> Array:
            sizes = np.exp(log_size[..., series_slice])
            rows = series_covariates[..., series_slice, :].reshape(-1, len(covariates)).copy()
            value = generator(sizes.ravel(), rows, setting)
            return check_array(value, (sizes.size,), "growth", broadcast=True).reshape(sizes.shape)

        values = np.empty(log_size.shape)
        for series_slice, result in plugin.run_vectorised(contexts, call_generator, next(years)):
            values[..., series_slice] = np.nan if result is None else result
        return values

    return compute_growth


def compute_plugin_scores(
    reference: str,
    fits: CandidateFits,
    is_eligible: Array,
    step_count: int,
    contexts: BatchContexts,
) -> Array:
    """Score the candidates by a plug-in criterion; return shape (candidates, series).

    The score is infinite for an ineligible candidate, and throughout a series on which the
    criterion fails or returns NaN.
    """
    plugin, scores = Plugin("criterion", reference, 3), np.full(is_eligible.shape, np.inf)

    def call_criterion(series_slice: slice, criterion: Function) -> Array:
        mask = is_eligible[:, series_slice]
        risk = fits.empirical_risk[:, series_slice][mask]
        parameter_counts = fits.parameter_count[mask.nonzero()[0], 0]
        if not len(risk):
            return risk
        return check_array(
            criterion(risk, parameter_counts, step_count), risk.shape, "a score for each entry"
        )

    with np.errstate(all="ignore"):
        for series_slice, result in plugin.run_vectorised(contexts, call_criterion):
            if result is not None:
                scores[:, series_slice][is_eligible[:, series_slice]] = result
    has_nan = np.isnan(scores).any(axis=0)
    for row in np.flatnonzero(has_nan).tolist():
        contexts[row].add_failure(f"{plugin.label} returned NaN")
    return np.where(has_nan, np.inf, scores)
