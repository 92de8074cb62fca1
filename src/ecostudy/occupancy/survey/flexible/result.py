"""A flexible model fitted to a survey, and the results derived from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ecostudy.numerics.random_streams import create_rng
from ecostudy.occupancy.model.flexible.estimators import FOLD_COUNT
from ecostudy.occupancy.model.flexible.result import FlexibleFit
from ecostudy.occupancy.model.likelihood import SUBMODELS, SiteTerms
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.flexible import effects, scores
from ecostudy.occupancy.survey.flexible.derived_parameters import (
    estimate_derived_parameters,
    is_detection_too_low,
)
from ecostudy.occupancy.survey.flexible.pipeline import (
    MAX_FOLDS,
    FlexiblePipeline,
    HeldOutFits,
    compute_survey_terms,
)
from ecostudy.occupancy.survey.flexible.simulation import (
    FlexiblePerformanceSummary,
    simulate_flexible_performance,
    simulate_refits,
)
from ecostudy.occupancy.survey.formula.design import Design
from ecostudy.occupancy.survey.inference.goodness_of_fit import (
    GoodnessOfFitResult,
    run_goodness_of_fit_test,
    track_progress,
)
from ecostudy.occupancy.survey.inference.predictions import PredictionMixin
from ecostudy.occupancy.survey.logistic.result import build_posterior_table
from ecostudy.typing import Array
from ecostudy.validation import check_integer

LOW_DETECTION = "detection too low"
_FOLD_STREAM, _FIT_TEST_STREAM, _PERFORMANCE_STREAM, _DEPENDENCE_STREAM, _IMPORTANCE_STREAM = range(
    5
)


@dataclass(frozen=True)
class FlexibleOccupancyFit(PredictionMixin):
    """A fitted flexible model.

    Results that need nested cross-validation cost five times as much as the fit, and are computed
    on first access.
    """

    survey: Survey
    designs: dict[str, Design]
    pipeline: FlexiblePipeline
    model: str  # as requested, so it may be auto
    fit: FlexibleFit
    bootstrap_count: int
    seed: int

    has_intervals = False

    @classmethod
    def from_survey(
        cls,
        survey: Survey,
        designs: dict[str, Design],
        model: str,
        folds: int | None,
        bootstrap_count: int,
        seed: int,
    ) -> Self:
        """Tune and fit `model` to `survey`."""
        folds = FOLD_COUNT if folds is None else check_integer("folds", folds, 2, MAX_FOLDS)
        pipeline = FlexiblePipeline.from_survey(
            survey, designs, model, folds, create_rng(seed, _FOLD_STREAM)
        )
        fit = pipeline.fit(model, survey.observed[None])[0]
        return cls(survey, designs, pipeline, model, fit, bootstrap_count, seed)

    @property
    def selected_model(self) -> str:
        """One of logistic, splines and trees. It differs from `model` only for auto."""
        return scores.get_model_name(self.fit.kind)

    @property
    def status(self) -> str:
        """One of converged, detection too low, stopped early and failed."""
        if self.fit.status != Status.FAILED and is_detection_too_low(
            self.headline, self.site_count
        ):
            return LOW_DETECTION
        return self.fit.status.label

    @property
    def log_likelihood(self) -> float:
        """The in-sample log-likelihood, which favours flexibility. Compare models by `scores`."""
        return float(self._site_terms.log_likelihood.sum())

    @cached_property
    def posterior(self) -> pd.DataFrame:
        """Each site's occupancy probability, unconditional and given its detections."""
        return build_posterior_table(
            self.survey, self._site_terms.occupancy, self._site_terms.posterior
        )

    @cached_property
    def headline(self) -> pd.DataFrame:
        """Mean occupancy, occupied sites, detection and the visits needed, with 95% intervals."""
        logits = self._held_out.predict_logits(*self.pipeline.designs)
        return estimate_derived_parameters(self.designs, self.survey.observed, logits)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each model's held-out log score per site, and its difference from the logistic one."""
        return scores.compute_scores(self.pipeline, self.survey.observed, self._all_held_out)

    @property
    def flexibility_helped(self) -> bool:
        """Whether this model's score is above the logistic model's by two standard errors."""
        return scores.is_better_than_logistic(self.scores, self.model)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The decrease in held-out log score per site when each covariate is permuted."""
        rng, observed = create_rng(self.seed, _IMPORTANCE_STREAM), self.survey.observed
        return effects.compute_importance(
            self.pipeline, self.designs, observed, self._held_out, rng
        )

    @cached_property
    def partial_dependence(self) -> pd.DataFrame:
        """The probability along each covariate, averaged over the others' surveyed values."""
        rng = create_rng(self.seed, _DEPENDENCE_STREAM)
        return effects.compute_partial_dependence(self.pipeline, self.designs, self.fit, rng)

    def predict_intervals(self, rows: pd.DataFrame, submodel: str, source: str) -> Array:
        matrix = self.designs[submodel].compute_matrix(rows, source)
        surface = self.fit.occupancy if submodel == SUBMODELS[0] else self.fit.detection
        values = np.full((4, len(rows)), np.nan)
        values[0] = expit(surface(self.pipeline.scale_columns(matrix, submodel)))
        return np.where(self.pipeline.scalings[submodel].is_estimable(matrix), values, np.nan)

    def fit_test(
        self, simulations: int | None = None, *, progress: bool = True
    ) -> GoodnessOfFitResult:
        """Test goodness of fit by parametric bootstrap, with this fit's hyperparameters.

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
        refits = simulate_refits(
            self.pipeline, self.fit, create_rng(self.seed, _FIT_TEST_STREAM), simulation_count
        )
        refits = track_progress(refits, simulation_count, progress)
        logits = self.fit.predict_logits(*self.pipeline.designs)
        return run_goodness_of_fit_test(
            self.survey.observed, self.survey.has_ordered_visits, logits, refits
        )

    def check(self, simulations: int = 200, *, progress: bool = True) -> FlexiblePerformanceSummary:
        """Estimate bias, coverage and RMSE by repeating the analysis on simulated surveys.

        Parameters
        ----------
        simulations : int, default 200
            The number of surveys to simulate, with the fitted covariates and missed visits.
        progress : bool, default True
            Whether to show a progress bar.

        Returns
        -------
        FlexiblePerformanceSummary
            `table` has each measure with its Monte Carlo error, and `conclusion` interprets them.
        """
        return simulate_flexible_performance(
            self.pipeline,
            self.designs,
            self.model,
            self.fit,
            create_rng(self.seed, _PERFORMANCE_STREAM),
            check_integer("simulations", simulations, 2),
            progress,
        )

    @cached_property
    def _site_terms(self) -> SiteTerms:
        return compute_survey_terms(
            self.survey.observed, self.fit.predict_logits(*self.pipeline.designs)
        )

    @cached_property
    def _held_out(self) -> HeldOutFits:
        if self.model == "auto":
            return self._all_held_out["auto"]
        return self.pipeline.cross_validate(self.model, self.survey.observed[None])[0]

    @cached_property
    def _all_held_out(self) -> dict[str, HeldOutFits]:
        cache = {} if self.model == "auto" else {self.model: self._held_out}
        return scores.cross_validate_models(self.pipeline, self.survey.observed, cache)
