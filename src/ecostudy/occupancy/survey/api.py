"""`fit_occupancy`: fit an occupancy model to a survey."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from ecostudy.errors import InputError
from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.join import JoinSpec
from ecostudy.inputs.table.sheet import RowFilter, parse_conditions
from ecostudy.inputs.table.source import ReadOptions, ValueCodes
from ecostudy.interface import format_option
from ecostudy.numerics.random_streams import create_rng
from ecostudy.occupancy.model.likelihood import MAX_CELLS, SUBMODELS
from ecostudy.occupancy.model.logistic import LOGISTIC_ESTIMATORS
from ecostudy.occupancy.survey.data.columns import SurveyColumns
from ecostudy.occupancy.survey.data.survey import Survey, read_survey, read_survey_table
from ecostudy.occupancy.survey.flexible import scores
from ecostudy.occupancy.survey.flexible.outputs import FlexibleAnalysis
from ecostudy.occupancy.survey.flexible.pipeline import FLEXIBLE_MODELS
from ecostudy.occupancy.survey.formula.design import build_survey_design
from ecostudy.occupancy.survey.formula.scaling import scale_design
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from ecostudy.occupancy.survey.inference.diagnostics import diagnose_fits
from ecostudy.occupancy.survey.inference.pipeline import (
    CV_LAMBDAS,
    DEFAULT_START_COUNT,
    FitPipeline,
)
from ecostudy.occupancy.survey.logistic.result import ESTIMATE_STREAM, OccupancyFit
from ecostudy.occupancy.survey.report import outputs
from ecostudy.occupancy.survey.report.extras import Extras
from ecostudy.occupancy.survey.report.text import build_blocks
from ecostudy.provenance import record_options
from ecostudy.report.analysis_files import AnalysisFiles
from ecostudy.report.result import AnalysisResult, Blocks
from ecostudy.validation import (
    check_boolean,
    check_choice,
    check_float,
    check_integer,
    check_seed,
    check_string,
)

type PenaltyStrength = float | str  # λ, or "cv"


class _FitOptions(TypedDict, total=False):
    """The keyword-only arguments of `fit_occupancy` other than `model`, for its overloads."""

    site: str | Sequence[str] | None
    visit: str | None
    season: str | None
    pool: str | Sequence[str]
    method: str
    penalty: PenaltyStrength | tuple[PenaltyStrength, PenaltyStrength]
    l1_ratio: float
    standardise: bool
    folds: int | None
    starts: int
    c_hat: float | str
    bootstrap: int
    seed: int
    decimal: str | None
    sheet: str | None
    date_order: str | None
    missing: ValueCodes
    real: ValueCodes
    join: JoinSpec
    where: RowFilter | None
    groups: int | None


class SurveyAnalysis(AnalysisResult, OccupancyFit):
    """A logistic occupancy model fitted to a survey, as `fit_occupancy` returns it.

    `predict` gives probabilities for new rows. `fit_test`, `check` and `parametric_bootstrap`
    simulate from the fit. `summary`, `as_dict` and `save` report it.

    Attributes
    ----------
    status : str
        "converged", "boundary", "not identifiable", "several optima", "stopped early" or "failed".
    headline : DataFrame
        Mean occupancy, the number of occupied sites, detection and the visits needed, indexed by
        `quantity`, with columns `estimate`, `standard_error`, `lower` and `upper`.
    coefficients : DataFrame
        One row per `part` and `term`, with those four columns and `note`. The values are on the
        logit scale and in the file's units.
    covariance : DataFrame
        The covariance matrix of the coefficients, indexed by part and term.
    posterior : DataFrame
        One row per site: its labels, `visits`, `detections`, `occupancy` and `posterior`.
    fitted : ndarray of shape (sites, visits)
        The expected values of `survey.observed`, which holds 0, 1, or NaN for a missed visit.
    left_out : DataFrame
        The sites and visits that were excluded, each with its `row` and `reason`.
    log_likelihood : float
        The log-likelihood, without the penalty.
    aic, aicc, qaicc : float
        The information criteria, with the effective number of parameters under a penalty.
    penalty : dict of str to float
        The λ of "occupancy" and of "detection".
    c_hat : float
        The overdispersion factor by which every variance has been multiplied.
    """

    def _build_blocks(self, **extras: Any) -> Blocks:
        return build_blocks(self, Extras(**extras))

    def _build_data(self, **extras: Any) -> dict[str, Any]:
        return outputs.build_data(self, Extras(**extras))

    def _build_files(self, **extras: Any) -> AnalysisFiles:
        return outputs.build_files(self, Extras(**extras))


def load_survey(
    frame: TableLike,
    formulas: list[list[SubmodelFormula]],
    survey_columns: SurveyColumns,
    read_options: ReadOptions,
    join: JoinSpec,
    where: RowFilter | None,
    arguments: Mapping[str, object],
) -> tuple[Survey, list[list[SubmodelFormula]]]:
    """Read the sites and visits that have every covariate of `formulas`.

    `formulas` holds one list for each submodel. It is returned with the survey, updated so that
    `pi` denotes a column if the table has one of that name. `arguments` are those of the public
    call, which the survey records as its provenance.
    """

    names = [name for group in formulas for name in _list_variables(group)]
    table = read_survey_table(
        frame, join, survey_columns, names, read_options, parse_conditions(where)
    )
    if "pi" in table.names:
        formulas = [[replace(item, has_pi_column=True) for item in group] for group in formulas]
    all_formulas = [formula for group in formulas for formula in group]
    categorical = {name for formula in all_formulas for name in formula.categorical}
    site_names, visit_names = map(_list_variables, formulas)
    survey = read_survey(table, survey_columns, site_names, visit_names, categorical)
    for formula in all_formulas:
        if non_date_names := formula.dates - survey.date_covariates:
            raise formula.build_error(
                f"doy() takes a column of dates, which {min(non_date_names)} is not"
            )
    provenance = replace(survey.provenance, options=record_options(arguments))
    return replace(survey, provenance=provenance), formulas


def _list_variables(formulas: list[SubmodelFormula]) -> list[str]:
    return list(dict.fromkeys(name for formula in formulas for name in formula.variables))


def _parse_penalty(penalty: object, l1_ratio: float) -> list[tuple[float, ...]]:
    """Validate `penalty` and `l1_ratio`, and return each submodel's grid of λ."""
    pair = penalty if isinstance(penalty, tuple | list) else (penalty, penalty)
    if len(pair) != 2:
        raise InputError(
            "penalty takes one value, or one for occupancy and one for detection, not"
            f" {len(pair)} values"
        )
    lambda_grids: list[tuple[float, ...]] = [
        CV_LAMBDAS if str(value) == "cv" else (check_float("penalty (or 'cv')", value, 0, 1e9),)
        for value in pair
    ]
    if check_float("l1_ratio", l1_ratio, 0, 1) and not any(map(any, lambda_grids)):
        raise InputError("l1_ratio has no effect without a penalty; give one, or 'cv'")
    return lambda_grids


def check_c_hat(c_hat: float | str) -> float | None:
    """Validate `c_hat`, and return None if it is to be estimated."""
    return (
        None if str(c_hat) == "estimate" else check_float("c_hat (or 'estimate')", c_hat, 1, 1000)
    )


def estimate_c_hat(fit: OccupancyFit) -> float:
    """Estimate c-hat from the goodness-of-fit test.

    A value below 1 would narrow the intervals, and by convention is replaced by 1.
    """
    c_hat = fit.fit_test().c_hat
    if np.isnan(c_hat):
        raise InputError(
            f"{format_option('c_hat', 'estimate')} is unavailable: the bootstrap distribution of"
            " the chi-square statistic is too dispersed for this design. Pass a numeric"
            f" {format_option('c_hat')} >= 1, or omit it"
        )
    return max(1.0, c_hat)


@overload
def fit_occupancy(
    frame: TableLike,
    observed: str | Sequence[str] = ...,
    occupancy: str = ...,
    detection: str = ...,
    *,
    model: Literal["logistic"] = ...,
    **options: Unpack[_FitOptions],
) -> SurveyAnalysis: ...


@overload
def fit_occupancy(
    frame: TableLike,
    observed: str | Sequence[str] = ...,
    occupancy: str = ...,
    detection: str = ...,
    *,
    model: Literal["splines", "trees", "auto"],
    **options: Unpack[_FitOptions],
) -> FlexibleAnalysis: ...


@overload
def fit_occupancy(
    frame: TableLike,
    observed: str | Sequence[str] = ...,
    occupancy: str = ...,
    detection: str = ...,
    *,
    model: str,
    **options: Unpack[_FitOptions],
) -> SurveyAnalysis | FlexibleAnalysis: ...


def fit_occupancy(
    frame: TableLike,
    observed: str | Sequence[str] = "y",
    occupancy: str = "1",
    detection: str = "1",
    *,
    site: str | Sequence[str] | None = None,
    visit: str | None = None,
    season: str | None = None,
    pool: str | Sequence[str] = (),
    model: str = "logistic",
    method: str = "direct",
    penalty: PenaltyStrength | tuple[PenaltyStrength, PenaltyStrength] = 0.0,
    l1_ratio: float = 0.0,
    standardise: bool = True,
    folds: int | None = None,
    starts: int = DEFAULT_START_COUNT,
    c_hat: float | str = 1.0,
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
) -> SurveyAnalysis | FlexibleAnalysis:
    """Fit a single-season occupancy model (MacKenzie et al. 2002) to a survey.

    Parameters
    ----------
    frame : DataFrame, str or path
        The survey, with a row per site (wide) or a row per visit (long). A file may be CSV, TSV,
        xlsx, Parquet or MARK's .inp.
    observed : str or sequence of str, default "y"
        The detections. In a wide table: the stem of y1, y2, …, a list or range of columns, or a
        column of detection histories. In a long table: a column.
    occupancy, detection : str, default "1"
        The right-hand side of an R formula for each submodel, such as ``"elev + I(elev^2)"``.
    site : str or sequence of str, optional
        The column or columns of site IDs. A long table needs them.
    visit : str, optional
        The column of a long table that orders each site's visits.
    season : str, optional
        A column of dates by which each site is split into one site per season. A site's visits
        must otherwise share one location and season.
    pool : str or sequence of str, optional
        Columns, such as a year, in which a site's visits may differ and still be pooled.
    model : {"logistic", "splines", "trees", "auto"}, default "logistic"
        "splines" and "trees" estimate the shape of each term's effect, and "auto" selects among
        those and a ridge. These three are tuned by cross-validation, and do not accept `method`,
        `penalty`, `l1_ratio`, `standardise`, `starts` or `c_hat`.
    method : {"direct", "em"}, default "direct"
        Direct maximisation of the likelihood, or the EM algorithm.
    penalty : float, "cv" or a pair of them, default 0
        The penalty strength λ on the slopes; "cv" selects it by cross-validation. A pair sets
        occupancy and detection separately.
    l1_ratio : float, default 0
        The elastic-net mixing parameter, from 0 for the ridge to 1 for the lasso.
    standardise : bool, default True
        Whether the penalty acts on standardised columns, or on the columns as they are.
    folds : int, optional
        The number of random cross-validation folds. By default "cv" holds out one site at a time,
        and a flexible model uses 5 folds.
    starts : int, default 10
        The number of starting points of the optimiser.
    c_hat : float or "estimate", default 1
        The overdispersion factor, at least 1, that multiplies every variance. "estimate" takes it
        from the goodness-of-fit test.
    bootstrap : int, default 500
        The default number of simulations in `fit_test` and `parametric_bootstrap`.
    seed : int, default 1
        The seed of the starting points, folds and simulations.
    decimal : {".", ","}, optional
        The decimal mark, if the file is ambiguous.
    sheet : str, optional
        The sheet of a workbook, if several could hold the survey.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, if the dates are ambiguous.
    missing : str, float or a sequence of them, optional
        Codes for a missing value, such as -9999, or ``"elev=99"`` for one column.
    real : str, float or a sequence of them, optional
        Values that resemble such codes, or totals, but are data.
    join : DataFrame, str, path, or a sequence or mapping of them, optional
        Tables whose columns are added to the survey. ``{"effort": table}`` adds one covariate
        that has a column for each visit.
    where : mapping, str or sequence of str, optional
        The rows to use, as ``{"year": 2021}`` or ``"year=2021"``.
    groups : int, optional
        The number of groups in a MARK file, if that is ambiguous.

    Returns
    -------
    SurveyAnalysis or FlexibleAnalysis
        A `SurveyAnalysis` if `model` is "logistic", and otherwise a `FlexibleAnalysis`.

    Raises
    ------
    InputError
        If an argument or the data are invalid or ambiguous, or exceed a size limit.

    See Also
    --------
    compare_occupancy : Rank and average several logistic models.

    Examples
    --------
    >>> from ecostudy import fit_occupancy
    >>> fit = fit_occupancy("examples/simulated_survey.csv", "y", "elev + habitat", "date")
    >>> fit.status
    'converged'
    >>> round(fit.aicc, 2)
    549.46
    >>> fit.coefficients["term"].tolist()
    ['Intercept', 'elev', 'habitat[T.meadow]', 'habitat[T.scrub]', 'Intercept', 'date']
    """
    arguments = locals()
    lambda_grids = _parse_penalty(penalty, l1_ratio)
    method = check_choice("method", method, list(LOGISTIC_ESTIMATORS))
    start_count = check_integer("starts", starts, 1, 1000)
    fold_count = None if folds is None else check_integer("folds", folds, 2, 100)
    simulation_options = check_integer("bootstrap", bootstrap, 19), check_seed(seed)
    standardise = check_boolean("standardise", standardise)
    fixed_c_hat = check_c_hat(c_hat)
    model = check_choice("model", model, [scores.LOGISTIC, *FLEXIBLE_MODELS])
    if model in FLEXIBLE_MODELS:
        is_specified = {
            "penalty": any(map(any, lambda_grids)),
            "method": method != "direct",
            "standardise": not standardise,
            "starts": starts != DEFAULT_START_COUNT,
            "c_hat": fixed_c_hat != 1,
        }
        if names := [name for name in is_specified if is_specified[name]]:
            raise InputError(f"{names[0]} is for the logistic model; '{model}' tunes itself")
    elif folds is not None and all(len(grid) == 1 for grid in lambda_grids):
        raise InputError(
            f"{format_option('folds')} has no effect without cross-validation; give"
            f" {format_option('penalty', 'cv')} or a flexible {format_option('model')}, or omit"
            f" {format_option('folds')}"
        )
    pairs = zip(SUBMODELS, (occupancy, detection), strict=True)
    survey, formulas = load_survey(
        frame,
        [
            [SubmodelFormula(submodel, check_string(submodel, formula))]
            for submodel, formula in pairs
        ],
        SurveyColumns.from_arguments(observed, site, visit, season, pool),
        ReadOptions.from_arguments(decimal, sheet, date_order, missing, real, groups),
        join,
        where,
        arguments,
    )
    site_design, visit_design = (build_survey_design(formula, survey) for [formula] in formulas)
    cell_count = site_design.matrix.size + survey.observed.size * len(visit_design.terms)
    if cell_count > MAX_CELLS:
        raise InputError(
            f"{survey.source}: sites × visits × terms is {cell_count:,}, which exceeds the limit"
            f" of {MAX_CELLS:,}"
        )
    designs = dict(zip(SUBMODELS, (site_design, visit_design), strict=True))
    if model in FLEXIBLE_MODELS:
        return FlexibleAnalysis.from_survey(survey, designs, model, folds, *simulation_options)
    pipeline = FitPipeline(
        (
            scale_design(site_design, any(lambda_grids[0]), standardise),
            scale_design(visit_design, any(lambda_grids[1]), standardise),
        ),
        ~np.isnan(survey.observed),
        (lambda_grids[0], lambda_grids[1]),
        l1_ratio,
        standardise,
        method,
        start_count,
        fold_count,
    )
    # A submodel without slopes has nothing to penalise.
    lambda_grids = [
        grid if scaling.columns.shape[1] > scaling.has_intercept else (0.0,)
        for grid, scaling in zip(lambda_grids, pipeline.scalings, strict=True)
    ]
    if folds is not None and all(len(grid) == 1 for grid in lambda_grids):
        raise InputError(
            f"{format_option('folds')} has no effect, since no formula with"
            f" {format_option('penalty', 'cv')} has a slope to penalise"
        )
    pipeline = replace(pipeline, lambda_grids=(lambda_grids[0], lambda_grids[1]))
    estimate = pipeline.fit(survey.observed[None], create_rng(seed, ESTIMATE_STREAM))
    diagnostics = diagnose_fits(pipeline, survey.observed[None], estimate)[0]
    fit = SurveyAnalysis(survey, designs, pipeline, estimate, diagnostics, *simulation_options)
    inflation = fixed_c_hat or estimate_c_hat(fit)
    return replace(fit, diagnostics=diagnostics.inflate_variances(inflation), c_hat=inflation)
