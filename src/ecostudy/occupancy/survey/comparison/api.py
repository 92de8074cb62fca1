"""`compare_occupancy`: rank occupancy models by AICc, and average over them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ecostudy.errors import InputError
from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.join import JoinSpec
from ecostudy.inputs.table.sheet import RowFilter
from ecostudy.inputs.table.source import ReadOptions, ValueCodes
from ecostudy.numerics.random_streams import create_rng
from ecostudy.occupancy.model.likelihood import MAX_CELLS, SUBMODELS
from ecostudy.occupancy.model.logistic import LOGISTIC_ESTIMATORS
from ecostudy.occupancy.model.protocols import EstimatorOptions
from ecostudy.occupancy.model.selection.model_set import (
    ModelSet,
    SubmodelDesign,
    add_random_starts,
    compute_aic,
    fit_models,
    may_be_multimodal,
)
from ecostudy.occupancy.survey.api import check_c_hat, estimate_c_hat, load_survey
from ecostudy.occupancy.survey.comparison import outputs
from ecostudy.occupancy.survey.comparison.result import ModelSetFit
from ecostudy.occupancy.survey.data.columns import SurveyColumns
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.candidate_formulas import (
    MAX_MODELS,
    CandidateFormula,
    build_model_limit_error,
    iterate_candidates,
    list_distinct_subsets,
)
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from ecostudy.occupancy.survey.inference.pipeline import DEFAULT_START_COUNT, expand_by_visit
from ecostudy.occupancy.survey.logistic.result import ESTIMATE_STREAM
from ecostudy.occupancy.survey.report.extras import Extras
from ecostudy.report.analysis_files import AnalysisFiles
from ecostudy.report.result import AnalysisResult, Blocks
from ecostudy.typing import Array
from ecostudy.validation import (
    as_list,
    check_boolean,
    check_choice,
    check_integer,
    check_seed,
    check_string,
)

_MAX_FIT_COUNT = 500_000


class SurveyComparison(AnalysisResult, ModelSetFit):
    """Occupancy models ranked on one survey, as `compare_occupancy` returns them.

    `predict` gives model-averaged probabilities for new rows, `model` the fit at a rank, and
    `fit_test` the goodness of fit of the largest model. `summary`, `as_dict` and `save` report
    the comparison.

    Attributes
    ----------
    models : DataFrame
        One row per model, indexed by `rank` from 1, with its `occupancy` and `detection` formulas,
        `K`, `log_likelihood`, information criteria, `delta`, `weight` and `status`.
    criterion : str
        The column of `models` that ranks them: "AICc", "AIC", "QAICc" or "QAIC".
    best : SurveyAnalysis
        The fit at rank 1. Its intervals ignore model selection.
    headline, posterior : DataFrame
        As in `SurveyAnalysis`, averaged over the models by weight.
    averaged_coefficients : DataFrame
        One row per `part` and `term`: `estimate`, `standard_error`, `lower`, `upper`,
        `conditional_estimate` and `note`.
    term_weights : DataFrame
        For each `part` and `term`, the number of `models` that have it and their summed `weight`.
    left_out : DataFrame
        The sites and visits that were excluded from every model.
    c_hat : float
        The overdispersion factor by which every variance has been multiplied.
    """

    def _build_blocks(self, **extras: Any) -> Blocks:
        return outputs.build_blocks(self, Extras(**extras))

    def _build_data(self, **extras: Any) -> dict[str, Any]:
        return outputs.build_data(self, Extras(**extras))

    def _build_files(self, **extras: Any) -> AnalysisFiles:
        return outputs.build_files(self, Extras(**extras))


def compare_occupancy(
    frame: TableLike,
    observed: str | Sequence[str] = "y",
    occupancy: str | Sequence[str] = "1",
    detection: str | Sequence[str] = "1",
    *,
    subsets: bool = False,
    criterion: str = "AICc",
    c_hat: float | str = 1.0,
    site: str | Sequence[str] | None = None,
    visit: str | None = None,
    season: str | None = None,
    pool: str | Sequence[str] = (),
    method: str = "direct",
    starts: int | None = None,
    bootstrap: int = 500,
    seed: int = 1,
    decimal: str | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    missing: ValueCodes = (),
    real: ValueCodes = (),
    join: JoinSpec = (),
    where: RowFilter | None = None,
    groups: int | None = None,
) -> SurveyComparison:
    """Rank and average logistic occupancy models.

    Each `occupancy` formula is fitted with each `detection` formula, to the same sites and visits.

    Parameters
    ----------
    frame : DataFrame, str or path
        The survey, with a row per site or a row per visit.
    observed : str or sequence of str, default "y"
        The columns of detections, as in `fit_occupancy`.
    occupancy, detection : str or sequence of str, default "1"
        The candidate formulas of each submodel. They may give at most 20,000 models.
    subsets : bool, default False
        Whether to replace each formula by every subset of its terms in which products and powers
        keep their lower-order terms.
    criterion : {"AICc", "AIC"}, default "AICc"
        The information criterion that ranks and weights the models.
    c_hat : float or "estimate", default 1
        The overdispersion factor. A value above 1 changes the criterion to QAICc or QAIC, and
        widens every interval. "estimate" takes it from the largest model's goodness-of-fit test.
    site, visit, season, pool : optional
        The columns that define the sites and their visits, as in `fit_occupancy`.
    method : {"direct", "em"}, default "direct"
        Direct maximisation of the likelihood, or the EM algorithm.
    starts : int, optional
        The number of starting points for every model. By default each model gets one, and the
        best model and those with a flat optimum get 10.
    bootstrap : int, default 500
        The default number of simulations in `fit_test` and `parametric_bootstrap`.
    seed : int, default 1
        The seed of the starting points and simulations.
    decimal, sheet, date_order, missing, real, join, where, groups : optional
        How the table is read, joined and filtered, as in `fit_occupancy`.

    Returns
    -------
    SurveyComparison
        The ranked models, and the averages over them.

    Raises
    ------
    InputError
        If an argument or the data are invalid or ambiguous, or exceed a size limit.

    See Also
    --------
    fit_occupancy : Fit one model, with an optional penalty.

    Examples
    --------
    >>> from ecostudy import compare_occupancy
    >>> comparison = compare_occupancy(
    ...     "examples/simulated_survey.csv", "y", "elev + habitat", "date", subsets=True
    ... )
    >>> len(comparison.models)
    8
    >>> comparison.models.loc[1, ["occupancy", "detection"]].tolist()
    ['elev + habitat', 'date']
    >>> comparison.models["weight"].head(2).round(3).tolist()
    [0.628, 0.372]
    """
    arguments = locals()
    uses_aicc = check_choice("criterion", criterion, ["AICc", "AIC"]) == "AICc"
    method = check_choice("method", method, list(LOGISTIC_ESTIMATORS))
    start_count = (
        DEFAULT_START_COUNT if starts is None else check_integer("starts", starts, 1, 1000)
    )
    simulation_options = check_integer("bootstrap", bootstrap, 19), check_seed(seed)
    fixed_c_hat, subsets = check_c_hat(c_hat), check_boolean("subsets", subsets)
    formulas = [
        _parse_formulas(*pair) for pair in zip(SUBMODELS, (occupancy, detection), strict=True)
    ]
    survey, formulas = load_survey(
        frame,
        formulas,
        SurveyColumns.from_arguments(observed, site, visit, season, pool),
        ReadOptions.from_arguments(decimal, sheet, date_order, missing, real, groups),
        join,
        where,
        arguments,
    )
    occupancy_candidates, detection_candidates = _build_candidates(survey, formulas, subsets)
    if len(occupancy_candidates) * len(detection_candidates) * start_count > _MAX_FIT_COUNT:
        raise InputError(
            f"models × starts exceeds the limit of {_MAX_FIT_COUNT:,}; reduce starts from"
            f" {start_count}"
        )
    visit_mask = ~np.isnan(survey.observed)
    model_set = ModelSet(
        [_build_submodel_arrays(candidate) for candidate in occupancy_candidates],
        [_build_submodel_arrays(candidate, visit_mask) for candidate in detection_candidates],
        survey.observed,
    )
    parameter_counts = model_set.term_counts.sum(axis=1)
    sample_size = len(visit_mask) if uses_aicc else None
    _reject_too_few_sites(survey, parameter_counts, sample_size, fixed_c_hat or 1.0)

    estimator = LOGISTIC_ESTIMATORS[method](EstimatorOptions())
    single_start_fits = fit_models(model_set, estimator)

    def build_comparison(c_hat: float) -> SurveyComparison:
        needs_more_starts = may_be_multimodal(model_set, single_start_fits) | (starts is not None)
        scores = compute_aic(single_start_fits.best.objective, parameter_counts, sample_size, c_hat)
        needs_more_starts[np.argsort(scores)[0]] = True
        fits = add_random_starts(
            model_set,
            estimator,
            single_start_fits,
            needs_more_starts,
            start_count,
            create_rng(seed, ESTIMATE_STREAM),
        )
        return SurveyComparison(
            survey,
            (occupancy_candidates, detection_candidates),
            model_set,
            fits,
            method,
            uses_aicc,
            *simulation_options,
            c_hat,
        )

    comparison = build_comparison(fixed_c_hat or estimate_c_hat(build_comparison(1.0).largest))
    _reject_too_few_sites(survey, parameter_counts, sample_size, comparison.c_hat)
    return comparison


def _parse_formulas(submodel: str, texts: str | Sequence[str]) -> list[SubmodelFormula]:
    if not as_list(texts):
        raise InputError(f"{submodel} needs at least one formula; '1' is the one with no covariate")
    return [
        SubmodelFormula(submodel, check_string(submodel, formula_text))
        for formula_text in as_list(texts)
    ]


def _build_candidates(
    survey: Survey, formulas: list[list[SubmodelFormula]], expands_subsets: bool
) -> tuple[list[CandidateFormula], list[CandidateFormula]]:
    """Build each submodel's candidate formulas, within the limits on models and cells."""
    submodel_subsets = [list_distinct_subsets(group, expands_subsets) for group in formulas]
    if len(submodel_subsets[0]) * len(submodel_subsets[1]) > MAX_MODELS:
        raise build_model_limit_error()
    candidates: tuple[list[CandidateFormula], list[CandidateFormula]] = [], []
    cell_count = 0
    for submodel_candidates, group, row_count in zip(
        candidates, submodel_subsets, (len(survey.site_ids), survey.observed.size), strict=True
    ):
        for candidate in iterate_candidates(group, survey):
            submodel_candidates.append(candidate)
            cell_count += row_count * len(candidate.column_indices)
            if 2 * cell_count > MAX_CELLS:
                raise InputError(
                    f"{survey.source}: sites × visits × the terms of all the formulas exceeds the"
                    f" limit of {MAX_CELLS // 2:,}; compare fewer models"
                )
    return candidates


def _build_submodel_arrays(
    candidate: CandidateFormula, visit_mask: Array | None = None
) -> SubmodelDesign:
    """Return a candidate's scaled columns and offset. Pass `visit_mask` only for detection."""
    columns, offset = candidate.scaling.columns, candidate.scaling.offset
    if visit_mask is not None:
        columns, offset = expand_by_visit(columns, visit_mask), expand_by_visit(offset, visit_mask)
    return SubmodelDesign(columns, offset if offset.any() else None)


def _reject_too_few_sites(
    survey: Survey, parameter_counts: Array, sample_size: int | None, c_hat: float
) -> None:
    """Reject a survey on which AICc is infinite for every model. `sample_size` is None for AIC."""
    if np.isinf(compute_aic(0.0, parameter_counts.min(), sample_size, c_hat)):
        raise InputError(
            f"{survey.source}: {sample_size} sites are too few for AICc, even for the smallest"
            f" model, which has {parameter_counts.min()} parameters"
        )
