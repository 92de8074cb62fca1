"""Local (lazy-learning) models, which fit a constant or a linear model to the nearest years.

The inputs are N and any covariates, each divided by its standard deviation, and the distance is
Euclidean. Equidistant years enter a neighbourhood together, so the order of the years has no
effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from ecostudy.population.model.criteria import LEAVE_ONE_OUT, compute_inflation_factor
from ecostudy.population.model.family import CandidateFits, Transitions, predict_candidate_growth
from ecostudy.population.model.leave_one_out import compute_loo_residuals, split_row_indices
from ecostudy.population.model.local.neighbours import CumulativeFits
from ecostudy.typing import Array

MIN_NEIGHBOURS = 4  # a linear model needs one more per covariate
_TIE_TOLERANCE = 1e-9  # on distances, in standard deviations


class LocalModel(NamedTuple):
    """A specification for `fit_local_family`."""

    criterion: str = "SRM"  # selects the neighbour count and degree: a key of CRITERIA, or LOO
    covariates: tuple[int, ...] = ()  # indices into `Transitions.covariates`

    def fit(self, data: Transitions) -> LocalFit:
        return LocalFit(self, data)

    def compute_loo_residuals(self, data: Transitions) -> Array:
        """Compute the (series, steps) leave-one-out residuals, by refitting without each step.

        The omitted step affects neither the scaling nor the selection of neighbours and degree.
        """
        return compute_loo_residuals(lambda training: self.fit(training).predict_growth, data)


class LocalForecast(NamedTuple):
    """The predicted growth at each query, and the local model that was selected there."""

    growth: Array  # NaN where no neighbourhood has a finite score
    neighbour_count: Array  # 0 where growth is NaN
    degree: Array  # 0 for a constant, 1 for a linear model


@dataclass(frozen=True)
class LocalFit:
    """The training data of a local model. All fitting is deferred until prediction."""

    model: LocalModel
    data: Transitions

    def predict_growth(self, log_size: Array, covariates: Array) -> Array:
        """Predict growth, as a `Growth`.

        The last axis indexes the series. With a single series it may have any length.
        """
        return self.forecast(log_size, covariates).growth

    def forecast(self, log_size: Array, covariates: Array) -> LocalForecast:
        """Select and fit a local model at each query, and predict its growth."""
        series_count, step_count = self.data.growth.shape
        with np.errstate(all="ignore"):
            series_index, *state = np.broadcast_arrays(
                np.arange(series_count),
                np.exp(log_size - self._log_unit),
                *(covariates[index] for index in self.model.covariates),
            )
            flat_index, states = series_index.ravel(), np.reshape(state, (len(state), -1))
            growth = np.full(series_index.size, np.nan)
            neighbour_count, degree = np.zeros((2, series_index.size), dtype=int)
            for rows in split_row_indices(
                series_index.size if step_count >= MIN_NEIGHBOURS else 0, step_count
            ):
                batch_forecast = self._forecast_batch(flat_index[rows], states[:, rows])
                growth[rows], neighbour_count[rows], degree[rows] = batch_forecast
        return LocalForecast(
            *(values.reshape(series_index.shape) for values in (growth, neighbour_count, degree))
        )

    @cached_property
    def _log_unit(self) -> Array:
        return self.data.log_size.max(axis=1)

    @cached_property
    def _inputs(self) -> Array:
        """(inputs, series, steps): N scaled by its maximum, then the covariates."""
        size = np.exp(self.data.log_size - self._log_unit[:, None])
        return np.array(np.broadcast_arrays(size, *self.data.covariates[[*self.model.covariates]]))

    @cached_property
    def _scales(self) -> Array:
        """(inputs, series): 1 / sd, or 0 for a constant input, which the distance then ignores."""
        sd = (self._inputs - self._inputs[..., :1]).std(axis=2)
        return np.where(sd == 0, 0.0, 1 / sd)

    def _forecast_batch(self, series_index: Array, states: Array) -> LocalForecast:
        """Forecast at (inputs, queries) `states`, each from the series at its `series_index`."""
        inputs, queries = self._inputs[:, series_index], np.arange(len(series_index))
        offsets = (inputs - states[..., None]) * self._scales[:, series_index, None]
        distance = np.sqrt(np.einsum("iqs,iqs->qs", offsets, offsets))
        order = np.ascontiguousarray(distance.argsort(axis=1).T) + queries * distance.shape[1]
        nearest = [values.take(order) for values in (*inputs, self.data.growth[series_index])]
        fits = CumulativeFits.from_variables([values - values[0] for values in nearest])

        scores = self._score_neighbourhoods(fits)
        distance = distance.take(order)
        np.copyto(scores[:, :-1], np.inf, where=distance[1:] - distance[:-1] < _TIE_TOLERANCE)
        scores = np.fmin(scores, np.inf).reshape(-1, len(series_index))  # replace NaN with +inf
        best = scores.argmin(axis=0)
        degree, rows = np.divmod(best, len(order))

        relative = [state - values[0] for state, values in zip(states, nearest, strict=False)]
        growth = np.where(
            degree, fits.predict_linear(relative, rows), fits.means[-1][rows, queries]
        )
        growth += nearest[-1][0]
        is_valid = np.isfinite(scores[best, queries] + distance[-1] + fits.means[-1][-1])
        return LocalForecast(
            np.where(is_valid, growth, np.nan), (rows + 1) * is_valid, degree * is_valid
        )

    def _score_neighbourhoods(self, fits: CumulativeFits) -> Array:
        """Estimate the risk of each local model, with shape (degrees, neighbours, queries)."""
        criterion, step_count = self.model.criterion, len(fits.linear_rss)
        covariate_count = len(self.model.covariates)
        constant = fits.constant_rss * _compute_risk_factors(
            criterion, 1, MIN_NEIGHBOURS, step_count
        )
        min_neighbours = MIN_NEIGHBOURS + covariate_count
        if criterion == LEAVE_ONE_OUT:
            return np.stack([constant, fits.compute_linear_loo_risk(min_neighbours)])
        line = fits.linear_rss * _compute_risk_factors(
            criterion, 2 + covariate_count, min_neighbours, step_count
        )
        return np.stack([constant, line])


@cache
def _compute_risk_factors(
    criterion: str, parameter_count: int, min_neighbours: int, step_count: int
) -> Array:
    """Compute (steps, 1) factors that convert the residual sum of k neighbours to a risk estimate.

    Row k − 1 is for k neighbours, and is infinite for k below `min_neighbours`.
    """
    factors = np.full((step_count, 1), np.inf)
    for k in range(min_neighbours, step_count + 1):
        if criterion == LEAVE_ONE_OUT:  # exact for a constant, whose leverages are all 1 / k
            factors[k - 1] = k / (k - 1) ** 2
        else:
            factors[k - 1] = compute_inflation_factor(criterion, parameter_count, k) / k
    return factors


def fit_local_family(
    models: Sequence[LocalModel], data: Transitions, leave_one_out: bool
) -> CandidateFits:
    """Fit each of `models` to every series. This function is a `Family`.

    A local model has no global empirical risk to penalise, so only leave-one-out can score it.
    """
    series_count, loo_risk = len(data.growth), None
    if leave_one_out:
        loo_risk = np.array(
            [np.mean(model.compute_loo_residuals(data) ** 2, axis=1) for model in models]
        )
    return CandidateFits(
        empirical_risk=np.full((len(models), series_count), np.nan),
        parameter_count=np.full((len(models), 1), np.nan),
        vc_dimension=np.full((len(models), 1), np.nan),
        slope=np.zeros((len(models), series_count)),  # so that no rule about slopes discards them
        loo_risk=loo_risk,
        growth=partial(
            predict_candidate_growth, [model.fit(data).predict_growth for model in models]
        ),
        has_failed=np.zeros(series_count, dtype=bool),
    )
