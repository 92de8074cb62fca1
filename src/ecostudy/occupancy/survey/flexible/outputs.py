"""`FlexibleAnalysis`: a flexible fit as a summary, as JSON data and as files."""

from typing import Any

import pandas as pd

from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.survey.flexible import scores, text
from ecostudy.occupancy.survey.flexible.figures import build_figures
from ecostudy.occupancy.survey.flexible.result import FlexibleOccupancyFit
from ecostudy.occupancy.survey.flexible.simulation import FlexiblePerformanceSummary
from ecostudy.occupancy.survey.report.extras import Extras
from ecostudy.occupancy.survey.report.text import (
    DERIVED_PARAMETER_CAPTION,
    build_derived_parameter_table,
    describe_survey,
)
from ecostudy.report.analysis_files import AnalysisFiles
from ecostudy.report.result import AnalysisResult, Blocks


class FlexibleAnalysis(AnalysisResult, FlexibleOccupancyFit):
    """Splines or trees fitted to a survey, as `fit_occupancy` returns them.

    `predict` gives probabilities, without intervals, for new rows. `fit_test` and `check` simulate
    from the fit. `summary`, `as_dict` and `save` report it. `status`, `headline`, `scores` and
    `importance` need nested cross-validation, which runs on first access.

    Attributes
    ----------
    status : str
        "converged", "detection too low", "stopped early" or "failed".
    headline : DataFrame
        As in `SurveyAnalysis`, from a logistic model whose covariates are the held-out logits.
    scores : DataFrame
        By `model`: the held-out `log_score` per site, its `difference` from the logistic model's,
        and the `standard_error` of that difference.
    flexibility_helped : bool
        Whether this model's difference exceeds two standard errors.
    importance : DataFrame
        The permutation `importance` of each `part` and `covariate`.
    partial_dependence : DataFrame
        The mean `probability` at each `value` of each `part` and `covariate`.
    posterior, left_out : DataFrame
        As in `SurveyAnalysis`.
    log_likelihood : float
        The in-sample log-likelihood, which favours flexibility. Compare models by `scores`.
    """

    def _build_blocks(
        self, check: FlexiblePerformanceSummary | None = None, **extras: Any
    ) -> Blocks:
        return [
            *describe_survey(self.survey),
            build_derived_parameter_table(self.headline, DERIVED_PARAMETER_CAPTION),
            f"Status: {self.status}. {text.describe_status(self)}",
            text.describe_method(self),
            text.build_score_table(self),
            scores.describe_scores(self.scores, self.model),
            text.build_importance_table(self),
            *Extras(**extras).build_blocks(self.survey),
            *(text.build_performance_blocks(self, check) if check else []),
        ]

    def _build_data(
        self, check: FlexiblePerformanceSummary | None = None, **extras: Any
    ) -> dict[str, Any]:
        lambdas = self.fit.lambdas
        return {
            "status": self.status,
            "verdict": text.describe_status(self),
            "model": self.model,
            "chosen": self.selected_model,
            "sites": self.site_count,
            "visits": self.pipeline.visit_mask.sum(),
            **self.headline.to_dict("index"),
            "log_likelihood": self.log_likelihood,
            "method": text.describe_method(self),
            "stages": self.fit.stage_count,
            "penalty": lambdas and dict(zip(SUBMODELS, lambdas, strict=True)),
            "scores": self.scores.to_dict("index"),
            "flexibility_helped": self.flexibility_helped,
            "conclusion": scores.describe_scores(self.scores, self.model),
            "importance": self.importance,
            "partial_dependence": self.partial_dependence,
            "notes": self.survey.notes,
            "left_out": self.left_out,
            "posterior": self.posterior,
            **Extras(**extras).build_data(),
            "check": check and check._asdict(),
            "seed": self.seed,
        }

    def _build_files(
        self, check: FlexiblePerformanceSummary | None = None, **extras: Any
    ) -> AnalysisFiles:
        frames: dict[str, pd.DataFrame] = {
            "headline": self.headline.reset_index(),
            "scores": self.scores.reset_index(),
            "importance": self.importance,
            "partial_dependence": self.partial_dependence,
            "posterior": self.posterior,
            "left_out": self.left_out,
            **Extras(**extras).build_frames(),
            **({"check": check.table} if check else {}),
        }
        derived_parameter_table = build_derived_parameter_table(
            self.headline, DERIVED_PARAMETER_CAPTION
        )
        return AnalysisFiles(
            self.survey.provenance.add_files(Extras(**extras).list_input_files()),
            frames,
            [
                derived_parameter_table,
                text.build_score_table(self),
                text.build_importance_table(self),
            ],
            build_figures(self),
        )
