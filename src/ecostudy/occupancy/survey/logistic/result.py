"""A logistic occupancy model fitted to a survey, and the results derived from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ecostudy.errors import InputError
from ecostudy.numerics.random_streams import create_rng
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.model.selection.model_set import compute_aic
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.design import Design
from ecostudy.occupancy.survey.inference.derived_parameters import (
    compute_mean_probabilities,
    tabulate_derived_parameters,
)
from ecostudy.occupancy.survey.inference.diagnostics import FitDiagnostics, build_linear_function
from ecostudy.occupancy.survey.inference.goodness_of_fit import (
    GoodnessOfFitResult,
    RefitBatches,
    run_goodness_of_fit_test,
    track_progress,
)
from ecostudy.occupancy.survey.inference.pipeline import FitPipeline, MultistartEstimate
from ecostudy.occupancy.survey.inference.predictions import (
    UNDETERMINED,
    PredictionMixin,
    predict_linear_intervals,
)
from ecostudy.occupancy.survey.logistic.bootstrap import (
    BootstrapResult,
    StatisticValue,
    bootstrap_statistic,
)
from ecostudy.occupancy.survey.logistic.performance import PerformanceSummary, simulate_performance
from ecostudy.occupancy.survey.logistic.replicates import Replicate, SurveySize, simulate_replicates
from ecostudy.typing import Array
from ecostudy.validation import check_integer

ESTIMATE_STREAM, _FIT_TEST_STREAM, _PERFORMANCE_STREAM, _BOOTSTRAP_STREAM = range(4)


@dataclass(frozen=True)
class OccupancyFit(PredictionMixin):
    """A fitted logistic occupancy model."""

    survey: Survey
    designs: dict[str, Design]
    pipeline: FitPipeline
    estimate: MultistartEstimate
    diagnostics: FitDiagnostics
    bootstrap_count: int
    seed: int
    c_hat: float = 1.0  # overdispersion; the variances in `diagnostics` already include it

    @property
    def status(self) -> str:
        """One of converged, boundary, not identifiable, several optima, stopped early, failed."""
        return self.diagnostics.status

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimates, without the penalty."""
        return self.diagnostics.optimum.log_likelihood

    @property
    def penalty(self) -> dict[str, float]:
        """The λ of each submodel, as passed or as selected by cross-validation."""
        return dict(zip(SUBMODELS, self.pipeline.lambdas[self._lambda_index].tolist(), strict=True))

    @property
    def effective_parameter_count(self) -> float:
        """The number of parameters, or under a penalty the effective degrees of freedom."""
        return self.diagnostics.optimum.degrees_of_freedom

    @property
    def aic(self) -> float:
        """AIC, with `effective_parameter_count` parameters."""
        return float(compute_aic(self.log_likelihood, self.effective_parameter_count))

    @property
    def aicc(self) -> float:
        """AICc, with the number of sites as the sample size."""
        return float(
            compute_aic(self.log_likelihood, self.effective_parameter_count, self.site_count)
        )

    @property
    def qaicc(self) -> float:
        """AICc under the overdispersion `c_hat`, which counts as one more parameter."""
        return float(
            compute_aic(
                self.log_likelihood, self.effective_parameter_count, self.site_count, self.c_hat
            )
        )

    @property
    def _lambda_index(self) -> int:
        return int(self.estimate.lambda_indices[0])

    @property
    def _term_labels(self) -> dict[str, list[str]]:
        pairs = [
            (submodel, term) for submodel, design in self.designs.items() for term in design.terms
        ]
        return {"part": [submodel for submodel, _ in pairs], "term": [term for _, term in pairs]}

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The logit-scale coefficients in the file's units. `note` explains a NaN or a zero."""
        values = estimate_coefficients(self.pipeline, self.diagnostics)
        is_aliased = self.pipeline.is_aliased
        note = np.where(np.isnan(values[1]), UNDETERMINED, "")
        if self.pipeline.l1_ratio:
            note = np.where(values[0] == 0, "set to zero by the lasso", note)
        return pd.DataFrame(
            {
                **self._term_labels,
                **dict(zip(("estimate", "standard_error", "lower", "upper"), values, strict=True)),
                "note": np.where(is_aliased, "constant, or a combination of earlier terms", note),
            }
        )

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance, by part and term; NaN where there is no standard error."""
        unscaling_matrix = self.pipeline.unscaling_matrix
        matrix = (
            unscaling_matrix @ self.diagnostics.interval_optimum.covariance @ unscaling_matrix.T
        )
        is_undetermined = self.coefficients["standard_error"].isna().to_numpy()
        matrix[is_undetermined] = matrix[:, is_undetermined] = np.nan
        labels = pd.MultiIndex.from_frame(pd.DataFrame(self._term_labels))
        return pd.DataFrame(matrix, labels, labels)

    @cached_property
    def headline(self) -> pd.DataFrame:
        """Mean occupancy, occupied sites, detection and the visits needed, with 95% intervals."""
        means = compute_mean_probabilities(
            self.pipeline.build_data(self.survey.observed[None]), self.diagnostics
        )
        return tabulate_derived_parameters(means, self.survey.observed)

    @cached_property
    def posterior(self) -> pd.DataFrame:
        """Each site's occupancy probability, unconditional and given its detections."""
        logits = self.pipeline.compute_logits(self.diagnostics.optimum.coefficients)[0]
        return build_posterior_table(self.survey, expit(logits), self.diagnostics.optimum.posterior)

    @property
    def fitted(self) -> Array:
        """The (sites, visits) expected values of `survey.observed`; NaN for a missed visit."""
        logits = self.pipeline.compute_logits(self.diagnostics.optimum.coefficients)
        occupancy, detection = map(expit, logits)
        return np.where(self.pipeline.visit_mask, occupancy[:, None] * detection, np.nan)

    def predict_intervals(self, rows: pd.DataFrame, submodel: str, source: str) -> Array:
        columns = self.designs[submodel].compute_columns(rows, source)
        return predict_linear_intervals(self.pipeline, self.diagnostics, submodel, columns)

    def fit_test(
        self, simulations: int | None = None, *, progress: bool = True
    ) -> GoodnessOfFitResult:
        """Test goodness of fit by parametric bootstrap (MacKenzie and Bailey 2004).

        The statistic is on detection counts if the visits are unordered, or too many.

        Parameters
        ----------
        simulations : int, optional
            The number of simulated surveys, at least 19. The default is the fit's `bootstrap`.
        progress : bool, default True
            Whether a test that takes over two seconds shows a progress bar.

        Returns
        -------
        GoodnessOfFitResult
            Has `chi_square`, `p_value`, `c_hat`, `simulations`, `failed` and `statistic`.
        """
        simulation_count = self.bootstrap_count if simulations is None else simulations
        simulation_count = check_integer("simulations", simulation_count, 19)
        refits = track_progress(self._simulate_refits(simulation_count), simulation_count, progress)
        logits = self.pipeline.compute_logits(self.diagnostics.optimum.coefficients)
        return run_goodness_of_fit_test(
            self.survey.observed, self.survey.has_ordered_visits, logits, refits
        )

    def _simulate_refits(self, simulation_count: int) -> RefitBatches:
        pipeline, true_coefficients = self.pipeline, self.diagnostics.optimum.coefficients
        rng = create_rng(self.seed, _FIT_TEST_STREAM)
        for observed in pipeline.simulate_surveys(
            true_coefficients, rng, simulation_count, pipeline.batch_size
        ):
            fits = pipeline.refit_surveys(
                pipeline.pack_surveys(observed), self._lambda_index, true_coefficients
            )
            yield observed, pipeline.compute_logits(fits.coefficients)

    def check(
        self,
        simulations: int = 1000,
        *,
        sites: int | None = None,
        visits: int | None = None,
        progress: bool = True,
    ) -> PerformanceSummary:
        """Estimate bias, coverage and power by repeating the analysis on simulated surveys.

        Parameters
        ----------
        simulations : int, default 1000
            The number of surveys to simulate from the fit.
        sites, visits : int, optional
            The number of sites, and of visits to each, of a planned survey. By default the
            simulations have the fitted survey's covariates and missed visits.
        progress : bool, default True
            Whether to show a progress bar.

        Returns
        -------
        PerformanceSummary
            `table` has a row per coefficient, `mean_occupancy` the measures of that parameter,
            and `conclusion` their interpretation.
        """
        performance = simulate_performance(
            self.pipeline,
            self.diagnostics.optimum.coefficients,
            pd.DataFrame(self._term_labels),
            create_rng(self.seed, _PERFORMANCE_STREAM),
            check_integer("simulations", simulations, 2),
            progress,
            SurveySize.from_arguments(self.pipeline, sites, visits),
        )
        if self.c_hat == 1:
            return performance
        caution = "The simulations have no overdispersion, so they overstate precision and power."
        return performance._replace(conclusion=f"{performance.conclusion} {caution}")

    def parametric_bootstrap(
        self,
        statistic: Callable[[Self], StatisticValue],
        simulations: int | None = None,
        *,
        progress: bool = True,
    ) -> BootstrapResult:
        """Evaluate `statistic` on this fit, and on fits to surveys simulated from it.

        Parameters
        ----------
        statistic : callable
            Takes a fit, and returns a number, a list of numbers, or a dict or Series of them.
        simulations : int, optional
            The number of simulated surveys. The default is the fit's `bootstrap`.
        progress : bool, default True
            Whether to show a progress bar.

        Returns
        -------
        BootstrapResult
            `table` has each value's estimate, bias, standard error, 95% limits and p-value, and
            `samples` has a row per simulated survey.
        """
        if not callable(statistic):
            raise InputError("the statistic must be a function that takes a fit")
        if self.c_hat > 1:
            raise InputError(
                "simulated surveys have no overdispersion, so a bootstrap would ignore"
                f" c-hat = {self.c_hat:g}; omit one or the other"
            )
        simulation_count = self.bootstrap_count if simulations is None else simulations
        refit_replicates = simulate_replicates(
            self.pipeline,
            self.diagnostics.optimum.coefficients,
            create_rng(self.seed, _BOOTSTRAP_STREAM),
            check_integer("simulations", simulation_count, 2),
            "Bootstrapping" if progress else None,
        )
        return bootstrap_statistic(statistic, self, map(self._build_refit, refit_replicates))

    def _build_refit(self, replicate: Replicate) -> Self:
        data, estimate, diagnostics = replicate
        survey = replace(self.survey, observed=data.observed[0])
        return replace(self, survey=survey, estimate=estimate, diagnostics=diagnostics)


def estimate_coefficients(pipeline: FitPipeline, diagnostics: FitDiagnostics) -> Array:
    """Return the (4, terms) estimates, standard errors and 95% limits, in the file's units."""
    intervals = diagnostics.compute_intervals(
        build_linear_function(pipeline.unscaling_matrix, pipeline.shift)
    )
    values = np.where(pipeline.is_aliased, np.nan, intervals)
    values[1:, np.concatenate([scaling.is_confounded for scaling in pipeline.scalings])] = np.nan
    return values


def build_posterior_table(survey: Survey, occupancy: Array, posterior: Array) -> pd.DataFrame:
    """Tabulate each site's labels, visit and detection counts, `occupancy` and `posterior`."""
    return survey.labels.assign(
        visits=(~np.isnan(survey.observed)).sum(axis=1),
        detections=(survey.observed > 0).sum(axis=1),
        occupancy=occupancy,
        posterior=posterior,
    )
