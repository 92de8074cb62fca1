"""The family of growth models that are linear in their coefficients."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.population.model.family import CandidateFits, Growth, Transitions
from ecostudy.population.model.linear.least_squares import fit_nested
from ecostudy.typing import Array

_BATCH_VALUES = 300_000
_ONE = np.ones(())


class GrowthTerm(NamedTuple):
    """A product of at most one density, one covariate and one regime. The intercept has none."""

    density: str = ""  # "N" or "lnN", or a lagged form from `format_lagged_density`
    covariate: str = ""
    regime: str = ""  # "low" or "high"

    @property
    def name(self) -> str:
        return format_term_name(self)

    @property
    def is_logarithmic(self) -> bool:
        return self.density.startswith("ln")


def format_lagged_density(density: str, lag: int) -> str:
    """Return the name of `density` ("N" or "lnN") at a lag of `lag` years, such as "N[t-1]"."""
    return f"{density}[t-{lag}]" if lag else density


@cache
def _parse_lag(density: str) -> int:
    """Return the lag in years in a density's name, or 0 if it has none."""
    return int(density.partition("[t-")[2].rstrip("]") or 0)


@cache
def format_term_name(term: GrowthTerm) -> str:
    """Return the display name of `term`, such as "N:snow (high)"."""
    product = ":".join(filter(None, term[:2])) or "Intercept"
    return f"{product} ({term.regime})" if term.regime else product


INTERCEPT = GrowthTerm()
LinearTerms = tuple[GrowthTerm, ...]
_TermIndices = tuple[int, ...]


class Threshold(NamedTuple):
    """The value of a covariate that separates the low and high regimes."""

    covariate: str
    value: float  # the high regime starts here


class _RegressionBatch(NamedTuple):
    """Regressions with equally many columns. Each also fits the models that are its prefixes."""

    columns: Array  # (regressions, columns): term indices
    models: Array  # indices of the models that these regressions fit
    regression_index: Array  # per model: the index of its regression
    last_column: Array  # per model: the index of its last column


@dataclass(frozen=True, eq=False)  # hashed once per candidate, so hash by identity
class LinearFamily:
    """A `Family` of least-squares regressions. Each specification is a tuple of `GrowthTerm`."""

    covariates: tuple[str, ...]
    threshold: Threshold | None = None
    delay: int = 0  # lag count: ln N at lags 1, 2, … follows the named covariates

    def __call__(
        self, models: Sequence[LinearTerms], transitions: Transitions, leave_one_out: bool
    ) -> CandidateFits:
        series_count, step_count = transitions.growth.shape
        terms, term_indices = _index_terms(models)
        # Scale N by its maximum, since N itself may exceed the float range.
        log_unit = transitions.log_size.max(axis=1)
        full_table = self.build_table(terms, transitions, log_unit[:, None])
        risk, loo_risk = np.full((2, len(models), series_count), np.nan)
        coefficients = np.zeros((len(terms), len(models), series_count))
        term_mask = np.zeros((len(terms), len(models)), dtype=bool)
        max_columns = _BATCH_VALUES // (series_count * step_count)
        for batch in _group_regressions(term_indices, step_count, max_columns):
            regression_count, column_count = batch.columns.shape
            table = full_table
            if batch.columns.tolist() != [list(range(len(terms)))]:
                table_columns = np.hstack([batch.columns, np.full((regression_count, 1), -1)])
                table = full_table.take(table_columns, axis=1)
                table = table.reshape(-1, column_count + 1, step_count)
            fits = fit_nested(table)
            model_index = np.s_[batch.last_column, :, batch.regression_index]
            shape = column_count, series_count, regression_count
            risk[batch.models] = fits.residual_sum.reshape(shape)[model_index] / step_count
            for column in range(column_count):
                term = batch.columns[batch.regression_index, column]
                estimates = fits.compute_coefficient(column).reshape(shape)
                coefficients[term, batch.models] = estimates[model_index]
                term_mask[term, batch.models] = column <= batch.last_column
            if leave_one_out:
                first_model = batch.last_column.min()
                residuals = fits.compute_loo_residuals(table, first_model)
                squares = np.vecdot(residuals, residuals).reshape(-1, *shape[1:])
                loo_risk[batch.models] = (
                    squares[batch.last_column - first_model, :, batch.regression_index] / step_count
                )
        parameter_count = np.array(list(map(len, models)))[:, None]
        slopes = self.compute_slopes(terms, transitions.covariates, 1.0)
        return CandidateFits(
            empirical_risk=risk,
            parameter_count=parameter_count,
            vc_dimension=parameter_count,
            slope=np.einsum(
                "tms,ts->ms", coefficients, np.broadcast_to(slopes, (len(terms), series_count))
            ),
            loo_risk=loo_risk if leave_one_out else None,
            growth=self._build_candidate_growth(terms, coefficients, term_mask, log_unit),
            has_failed=np.zeros(series_count, dtype=bool),
        )

    def evaluate_terms(
        self,
        terms: Sequence[GrowthTerm],
        log_size: Array,
        covariates: Array,
        log_unit: Array | float = 0,
    ) -> Iterator[Array]:
        """Yield each term's values, in the broadcast shape of the arguments that it depends on.

        N is divided by exp(`log_unit`); ln N is not shifted.
        """
        sizes_by_lag: dict[int, Array] = {}
        for term in terms:
            factors = []
            if term.density:
                lag = _parse_lag(term.density)
                logarithm = covariates[lag - 1 - self.delay] if lag else log_size
                if term.is_logarithmic:
                    factors.append(logarithm)
                else:
                    if lag not in sizes_by_lag:
                        sizes_by_lag[lag] = np.exp(logarithm - log_unit)
                    factors.append(sizes_by_lag[lag])
            if term.covariate:
                factors.append(covariates[self.covariates.index(term.covariate)])
            if term.regime and self.threshold:
                threshold_covariate = covariates[self.covariates.index(self.threshold.covariate)]
                is_high = threshold_covariate >= self.threshold.value
                factors.append(is_high if term.regime == "high" else ~is_high)
            yield reduce(np.multiply, factors) if factors else _ONE

    def build_table(
        self, terms: Sequence[GrowthTerm], transitions: Transitions, log_unit: Array | float = 0
    ) -> Array:
        """Build the (series, terms + 1, steps) input of `fit_nested`, with growth last."""
        series_count, step_count = transitions.growth.shape
        table = np.empty((series_count, len(terms) + 1, step_count))
        with np.errstate(all="ignore"):
            for column, values in enumerate(self.evaluate_terms(terms, *transitions[:2], log_unit)):
                table[:, column] = values
        table[:, -1] = transitions.growth
        return table

    def compute_slopes(self, terms: Sequence[GrowthTerm], covariates: Array, size: float) -> Array:
        """Compute each term's derivative with respect to ln N, at a constant N = `size`.

        Returns (terms, series or 1), averaged over the steps.
        """
        slopes = np.zeros((len(terms), covariates.shape[1]))
        means = self._compute_multiplier_means(terms, covariates)
        for row, term, mean in zip(slopes, terms, means, strict=True):
            if term.density:
                row[:] = mean * (1.0 if term.is_logarithmic else size)
        return slopes

    def compute_term_means(
        self, terms: Sequence[GrowthTerm], covariates: Array, log_size: Array
    ) -> Array:
        """Compute (terms, sizes) means over one series' steps, at each constant `log_size`."""
        averages, size = np.empty((len(terms), len(log_size))), np.exp(log_size)
        means = self._compute_multiplier_means(terms, covariates)
        for row, term, mean in zip(averages, terms, means, strict=True):
            row[:] = mean
            if term.density:
                row *= log_size if term.is_logarithmic else size
        return averages

    def _compute_multiplier_means(
        self, terms: Sequence[GrowthTerm], covariates: Array
    ) -> Iterator[Array]:
        """Yield the mean over the steps of each term without its density factor."""
        multipliers = [term._replace(density="") for term in terms]
        for values in self.evaluate_terms(multipliers, np.zeros(()), covariates):
            yield values.mean(axis=-1) if values.ndim else values

    def build_growth(self, model: LinearTerms, coefficients: Array) -> Growth:
        """Build the `Growth` of one model. Axis 0 of `coefficients` indexes its terms."""

        def predict_growth(log_size: Array, covariates: Array) -> Array:
            pairs = zip(coefficients, self.evaluate_terms(model, log_size, covariates), strict=True)
            return reduce(np.add, (coefficient * values for coefficient, values in pairs))

        return predict_growth

    def _build_candidate_growth(
        self, terms: list[GrowthTerm], coefficients: Array, term_mask: Array, log_unit: Array
    ) -> Growth:
        """Build `CandidateFits.growth` from (terms, models, series) `coefficients`."""

        def predict_growth(log_size: Array, covariates: Array) -> Array:
            total = np.zeros(log_size.shape)
            term_values = self.evaluate_terms(terms, log_size, covariates, log_unit)
            for index, values in enumerate(term_values):
                # Mask unused terms: where N overflows, 0 × inf would give NaN in a model without N.
                np.add(
                    total, coefficients[index] * values, out=total, where=term_mask[index, :, None]
                )
            return total

        return predict_growth


def _index_terms(models: Sequence[LinearTerms]) -> tuple[list[GrowthTerm], list[_TermIndices]]:
    """Return the distinct terms, and each model as a tuple of indices into them."""
    # A new term receives the next index.
    index_by_term: dict[GrowthTerm, int] = defaultdict(itertools.count().__next__)
    term_indices = [tuple(map(index_by_term.__getitem__, model)) for model in models]
    return list(index_by_term), term_indices


def _group_regressions(
    models: Sequence[_TermIndices], step_count: int, max_columns: int
) -> Iterator[_RegressionBatch]:
    """Group `models` into few regressions, so that each model is a prefix of one of them.

    Models with `step_count` or more terms are skipped. A batch holds one regression, or at most
    `max_columns` columns, including the responses.
    """
    lengths = np.array(list(map(len, models)))
    regressions: list[_TermIndices] = []
    index_by_terms: dict[_TermIndices, int] = {}
    regression_index = np.full(len(models), -1)
    for model_index in np.argsort(-lengths, kind="stable").tolist():
        if len(model := models[model_index]) < step_count:
            regression_index[model_index] = index = index_by_terms.get(model, len(regressions))
            if index == len(regressions):
                regressions.append(model)
            index_by_terms.setdefault(model[:-1], index)
    offset = 0
    for column_count, group in itertools.groupby(regressions, len):
        columns = np.fromiter(itertools.chain(*group), int).reshape(-1, column_count)
        for batch in split_batches(len(columns), max_columns // (column_count + 1)):
            batch_columns = columns[batch]
            model_indices = np.flatnonzero(
                (offset <= regression_index) & (regression_index < offset + len(batch_columns))
            )
            yield _RegressionBatch(
                batch_columns,
                model_indices,
                regression_index[model_indices] - offset,
                lengths[model_indices] - 1,
            )
            offset += len(batch_columns)
