"""A set of models fitted to one survey: their ranking, and averages over them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.model.selection.model_set import (
    ModelSet,
    ModelSetFits,
    compute_aic,
    compute_akaike_weights,
)
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import SolverResult, Status
from ecostudy.occupancy.survey.api import SurveyAnalysis
from ecostudy.occupancy.survey.comparison.averaging import (
    MAX_UNDETERMINED_WEIGHT,
    average_probabilities,
)
from ecostudy.occupancy.survey.comparison.term_averages import (
    SubmodelFits,
    average_submodel,
    sum_term_weights,
)
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.candidate_formulas import CandidateFormula
from ecostudy.occupancy.survey.formula.design import Design, DesignColumns, build_survey_design
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from ecostudy.occupancy.survey.inference.derived_parameters import (
    MeanProbabilities,
    compute_mean_probabilities,
    tabulate_derived_parameters,
)
from ecostudy.occupancy.survey.inference.diagnostics import (
    CONVERGED,
    OPTIMUM_TOLERANCE,
    FitDiagnostics,
    diagnose_fits,
)
from ecostudy.occupancy.survey.inference.goodness_of_fit import GoodnessOfFitResult
from ecostudy.occupancy.survey.inference.pipeline import FitPipeline, MultistartEstimate
from ecostudy.occupancy.survey.inference.predictions import (
    PredictionMixin,
    predict_linear_intervals,
)
from ecostudy.occupancy.survey.logistic.result import estimate_coefficients
from ecostudy.typing import Array
from ecostudy.validation import check_integer

_NEGLIGIBLE_WEIGHT = 1e-7  # total weight of the models that an average omits
_MAX_BATCH_VALUES = 2_000_000


def _stack_submodels(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat(tables, keys=SUBMODELS, names=["part", None])
    return stacked.reset_index("part").reset_index(drop=True)


@dataclass(frozen=True)
class ModelSetFit(PredictionMixin):
    """Fitted models, whose `predict`, `headline` and `posterior` are weighted averages.

    A `model_index` enumerates the pairs of `candidates`, with the detection formula varying
    fastest.
    """

    survey: Survey
    candidates: tuple[Sequence[CandidateFormula], Sequence[CandidateFormula]]
    model_set: ModelSet
    fits: ModelSetFits
    method: str
    uses_aicc: bool  # otherwise AIC
    bootstrap_count: int
    seed: int
    c_hat: float = 1.0
    _diagnostics_cache: dict[int, FitDiagnostics] = field(default_factory=dict, init=False)

    @property
    def criterion(self) -> str:
        """The ranking criterion: AICc or AIC, or under overdispersion QAICc or QAIC."""
        name = "AICc" if self.uses_aicc else "AIC"
        return f"Q{name}" if self.c_hat > 1 else name

    @cached_property
    def models(self) -> pd.DataFrame:
        """One row per model, indexed by rank from 1. `delta` and `weight` follow `criterion`."""
        ranking, site_count = self._ranking, len(self.survey.site_ids)
        parameter_counts = self.model_set.term_counts.sum(axis=1)[ranking]
        log_likelihoods = self.fits.best.objective[ranking]
        scores = self._scores[ranking]
        pairs = [self._get_candidates(model_index) for model_index in ranking]
        columns = {
            **{
                submodel: [pair[i].formula.label for pair in pairs]
                for i, submodel in enumerate(SUBMODELS)
            },
            "K": parameter_counts + (self.c_hat > 1),
            "log_likelihood": log_likelihoods,
            "AIC": compute_aic(log_likelihoods, parameter_counts),
            "AICc": compute_aic(log_likelihoods, parameter_counts, site_count),
            self.criterion: scores,
            "delta": scores - scores[0],
            "weight": self._weights[ranking],
            "status": [self._get_status(model_index) for model_index in ranking],
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(ranking) + 1, name="rank"))

    def model(self, rank: int) -> SurveyAnalysis:
        """Return the fit at `rank` in `models`, from 1, as `fit_occupancy` would return it."""
        return self._build_analysis(
            self._ranking[check_integer("rank", rank, 1, len(self._ranking)) - 1]
        )

    @cached_property
    def best(self) -> SurveyAnalysis:
        """The fit at rank 1."""
        return self.model(1)

    @cached_property
    def largest(self) -> SurveyAnalysis:
        """The fit with the most parameters (the global model), used for goodness of fit."""
        return self._build_analysis(
            self._ranking[self.model_set.term_counts.sum(axis=1)[self._ranking].argmax()]
        )

    def fit_test(
        self, simulations: int | None = None, *, progress: bool = True
    ) -> GoodnessOfFitResult:
        """Run the goodness-of-fit test of `largest`; see `SurveyAnalysis.fit_test`."""
        return self.largest.fit_test(simulations, progress=progress)

    @cached_property
    def headline(self) -> pd.DataFrame:
        """The model-averaged derived parameters, with standard errors and 95% limits."""
        (models, weights), observed = self._averaged_models, self.survey.observed
        model_means = [
            compute_mean_probabilities(pipeline.build_data(observed[None]), diagnostics)
            for pipeline, diagnostics in self._averaged_fits
        ]
        values = average_probabilities(
            np.array([means.values for means in model_means]), weights, self._deviances[models]
        )
        variance = float(weights @ [means.undetected_variance for means in model_means])
        return tabulate_derived_parameters(MeanProbabilities(values, variance), observed)

    @cached_property
    def averaged_coefficients(self) -> pd.DataFrame:
        """The coefficients in the file's units, averaged with 0 for models that lack the term.

        `conditional_estimate` is the average over only the models that have it.
        """
        models, weights = self._averaged_models
        model_coefficients = [
            np.split(
                estimate_coefficients(*fit),
                [len(self._get_candidates(model_index)[0].column_indices)],
                axis=1,
            )
            for model_index, fit in zip(models, self._averaged_fits, strict=True)
        ]
        tables = []
        for index, candidate_indices in enumerate(np.divmod(models, len(self.candidates[1]))):
            coefficients = [pair[index] for pair in model_coefficients]
            fits = SubmodelFits(candidate_indices, coefficients, weights, self._deviances[models])
            tables.append(average_submodel(self.candidates[index], fits))
        return _stack_submodels(tables)

    @cached_property
    def term_weights(self) -> pd.DataFrame:
        """For each term of any formula, the number of `models` that have it and their `weight`."""
        weights = self._weights.reshape(len(self.candidates[0]), -1)
        pairs = zip(self.candidates, (weights, weights.T), strict=True)
        return _stack_submodels([sum_term_weights(*pair) for pair in pairs])

    @cached_property
    def posterior(self) -> pd.DataFrame:
        """Each site's model-averaged occupancy, unconditional and given its detections."""
        occupancy, posterior = np.zeros((2, len(self.survey.site_ids)))
        for (pipeline, diagnostics), weight in zip(
            self._averaged_fits, self._averaged_models[1], strict=True
        ):
            occupancy += weight * expit(
                pipeline.compute_logits(diagnostics.optimum.coefficients)[0]
            )
            posterior += weight * diagnostics.optimum.posterior
        return self.best.posterior.assign(occupancy=occupancy, posterior=posterior)

    @cached_property
    def designs(self) -> dict[str, Design]:  # type: ignore[override]
        """For each submodel, a design of the main effects of every covariate in any model."""
        designs = {}
        for submodel, candidates in zip(SUBMODELS, self.candidates, strict=True):
            formulas = dict.fromkeys(candidate.design.formula for candidate in candidates)
            factors = {name for formula in formulas for name in formula.categorical}
            names = dict.fromkeys(name for formula in formulas for name in formula.variables)
            terms = [f"C(`{name}`)" if name in factors else f"`{name}`" for name in names]
            designs[submodel] = build_survey_design(
                SubmodelFormula(submodel, " + ".join(terms)), self.survey
            )
        return designs

    def predict_intervals(self, rows: pd.DataFrame, submodel: str, source: str) -> Array:
        models, weights = self._averaged_models
        candidates = [
            self._get_candidates(model_index)[SUBMODELS.index(submodel)] for model_index in models
        ]
        designs = {candidate.design.formula: candidate.design for candidate in candidates}
        columns = {
            formula: design.compute_columns(rows, source) for formula, design in designs.items()
        }
        batch_averages = []
        for batch in split_batches(len(rows), _MAX_BATCH_VALUES // len(models)):
            model_predictions = []
            for candidate, fit in zip(candidates, self._averaged_fits, strict=True):
                matrix, offset = (array[batch] for array in columns[candidate.design.formula])
                batch_columns = DesignColumns(matrix[:, candidate.column_indices], offset)
                model_predictions.append(predict_linear_intervals(*fit, submodel, batch_columns))
            batch_averages.append(
                average_probabilities(np.array(model_predictions), weights, self._deviances[models])
            )
        return np.hstack(batch_averages)

    @cached_property
    def _scores(self) -> Array:
        sample_size = len(self.survey.site_ids) if self.uses_aicc else None
        return compute_aic(
            self.fits.best.objective,
            self.model_set.term_counts.sum(axis=1),
            sample_size,
            self.c_hat,
        )

    @cached_property
    def _deviances(self) -> Array:
        return -2 * self.fits.best.objective / self.c_hat

    @cached_property
    def _weights(self) -> Array:
        return compute_akaike_weights(self._scores)

    @cached_property
    def _ranking(self) -> Array:
        return np.argsort(self._scores.round(6), kind="stable")

    @cached_property
    def _averaged_models(self) -> tuple[Array, Array]:
        """The indices of the models with non-negligible weight, and their normalised weights."""
        weights = self._weights[self._ranking]
        is_included = weights[::-1].cumsum()[::-1] > _NEGLIGIBLE_WEIGHT
        return self._ranking[is_included], weights[is_included] / weights[is_included].sum()

    @cached_property
    def _averaged_fits(self) -> list[tuple[FitPipeline, FitDiagnostics]]:
        """The pipeline and diagnostics of each of `_averaged_models`.

        Competing optima invalidate intervals only if, counted as models, they would have a weight
        of at least `MAX_UNDETERMINED_WEIGHT`.
        """
        models, weights = self._averaged_models
        diagnostics = [self._diagnose_model(model_index) for model_index in models]
        competing_weights = [
            np.exp(-np.array(model_diagnostics.objective_differences)).sum()
            for model_diagnostics in diagnostics
        ]
        if weights @ competing_weights < MAX_UNDETERMINED_WEIGHT:
            diagnostics = [
                replace(model_diagnostics, competing_optima=model_diagnostics.competing_optima[:0])
                for model_diagnostics in diagnostics
            ]
        return list(zip(map(self._build_pipeline, models), diagnostics, strict=True))

    @cached_property
    def _is_clearly_converged(self) -> Array:
        """Per model, whether all starts reached one well-curved optimum, so needs no diagnosis."""
        starts = self.fits.starts
        has_one_optimum = np.ptp(starts.coefficients, axis=1).max(axis=1) < OPTIMUM_TOLERANCE
        return (
            has_one_optimum
            & (starts.status == Status.CONVERGED).all(axis=1)
            & (self.fits.min_eigenvalue > 0.1)
        )

    def _get_status(self, model_index: int) -> str:
        is_aliased = any(
            candidate.scaling.dependencies.size for candidate in self._get_candidates(model_index)
        )
        if self._is_clearly_converged[model_index] and not is_aliased:
            return CONVERGED
        return self._diagnose_model(model_index).status

    def _get_candidates(self, model_index: int) -> tuple[CandidateFormula, CandidateFormula]:
        occupancy_index, detection_index = divmod(model_index, len(self.candidates[1]))
        return self.candidates[0][occupancy_index], self.candidates[1][detection_index]

    def _build_pipeline(self, model_index: int) -> FitPipeline:
        occupancy, detection = self._get_candidates(model_index)
        return FitPipeline(
            (occupancy.scaling, detection.scaling),
            ~np.isnan(self.survey.observed),
            method=self.method,
            start_count=self.fits.starts.status.shape[1]
            if self.fits.has_all_starts[model_index]
            else 1,
        )

    def _extract_estimate(self, model_index: int) -> MultistartEstimate:
        def extract_model(fits: SolverResult) -> SolverResult:
            coefficients, *other_fields = (values[model_index : model_index + 1] for values in fits)
            return SolverResult(
                coefficients[..., self.model_set.coefficient_mask[model_index]], *other_fields
            )

        return MultistartEstimate(
            extract_model(self.fits.best),
            extract_model(self.fits.starts),
            np.zeros(1, dtype=int),
            None,
        )

    def _diagnose_model(self, model_index: int) -> FitDiagnostics:
        if model_index not in self._diagnostics_cache:
            observed = self.survey.observed[None]
            diagnostics = diagnose_fits(
                self._build_pipeline(model_index), observed, self._extract_estimate(model_index)
            )[0]
            self._diagnostics_cache[model_index] = diagnostics.inflate_variances(self.c_hat)
        return self._diagnostics_cache[model_index]

    def _build_analysis(self, model_index: int) -> SurveyAnalysis:
        designs = [
            build_survey_design(candidate.formula, self.survey)
            for candidate in self._get_candidates(model_index)
        ]
        return SurveyAnalysis(
            self.survey,
            dict(zip(SUBMODELS, designs, strict=True)),
            self._build_pipeline(model_index),
            self._extract_estimate(model_index),
            self._diagnose_model(model_index),
            self.bootstrap_count,
            self.seed,
            self.c_hat,
        )
