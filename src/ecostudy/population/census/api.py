"""`select_model`: rank the candidate models of one census."""

from collections.abc import Sequence

from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.table.sheet import RowFilter
from ecostudy.inputs.table.source import ValueCodes
from ecostudy.population.census.options import CensusOptions
from ecostudy.population.census.pipeline import CensusPipeline
from ecostudy.population.census.report.outputs import CensusAnalysis


def select_model(
    frame: TableLike,
    year: str = CensusOptions.year,
    count: str = CensusOptions.count,
    covariates: str | Sequence[str] = CensusOptions.covariates,
    *,
    log_base: str | float | None = CensusOptions.log_base,
    lag: int = CensusOptions.lag,
    delay: int = CensusOptions.delay,
    nonlinear: bool = CensusOptions.nonlinear,
    harvest: str | None = CensusOptions.harvest,
    harvest_timing: str | None = CensusOptions.harvest_timing,
    threshold: str | None = CensusOptions.threshold,
    threshold_value: float | None = CensusOptions.threshold_value,
    first_year: float | None = CensusOptions.first_year,
    last_year: float | None = CensusOptions.last_year,
    interactions: bool = CensusOptions.interactions,
    marginality: bool = CensusOptions.marginality,
    max_terms: int | None = CensusOptions.max_terms,
    candidates: Sequence[str] | None = CensusOptions.candidates,
    criterion: str = CensusOptions.criterion,
    horizon: int = CensusOptions.horizon,
    quasi_extinction: float | None = CensusOptions.quasi_extinction,
    bootstrap: int = CensusOptions.bootstrap,
    seed: int = CensusOptions.seed,
    decimal: str | None = CensusOptions.decimal,
    sheet: str | None = CensusOptions.sheet,
    date_order: str | None = CensusOptions.date_order,
    missing: ValueCodes = CensusOptions.missing,
    real: ValueCodes = CensusOptions.real,
    join: TableLike | Sequence[TableLike] = CensusOptions.join,
    where: RowFilter | None = CensusOptions.where,
) -> CensusAnalysis:
    """Rank models of a population's yearly growth, ln(N[t+1] / N[t]), and forecast from the best.

    All candidates are fitted by least squares to the same transitions, which are pairs of
    consecutive years.

    Parameters
    ----------
    frame : DataFrame, str or path
        The table of yearly counts, or the path of a file that holds it.
    year : str, default "year"
        The column of years. "year=Yr" also gives its name in a joined table.
    count : str, default "N"
        The column of counts, which must be above zero or missing.
    covariates : str or sequence of str, optional
        Columns of numbers, dates or two levels, or R expressions such as "log(snow)". Two levels
        are coded 0 and 1. A covariate that is a trend in the year is continued in forecasts.
    log_base : "e" or float, optional
        The base, above 1, if `count` holds logarithms. Results are on the scale of counts.
    lag : int, default 0
        The growth from year t uses the covariates of year t − `lag`. From −100 to 100.
    delay : int, default 0
        Add candidates with the counts of up to this many earlier years. At most 10.
    nonlinear : bool, default False
        Add the families theta_logistic, hassell, beverton_holt and local, which take at most 500
        transitions.
    harvest : str, optional
        The column of removals.
    harvest_timing : {"after-count", "before-count", "before-next-count"}, optional
        When a row's removals are taken. The default is "after-count". Requires `harvest`.
    threshold : str, optional
        A covariate that splits the years into a low and a high regime. Adds candidates with
        separate coefficients in each regime.
    threshold_value : float, optional
        The value at which the high regime starts. The default is the covariate's mean + ½ sd.
        Requires `threshold`.
    first_year, last_year : float, optional
        The first and the last year whose count is used. By default all years are used.
    interactions : bool, default True
        Include the products of N or lnN with each covariate.
    marginality : bool, default True
        Include only the candidates whose fit is invariant to units and zero points. False adds
        products without their main effects, and threshold models with one intercept.
    max_terms : int, optional
        The maximum number of terms in a generated linear candidate, apart from the intercept.
    candidates : str or sequence of str, optional
        Formulas such as "snow + N:snow". They replace the default candidates, which are the sets
        of N or lnN, the covariates and their products with it.
    criterion : {"SRM", "FPE", "SIC", "AICc", "BIC", "LOO"}, default "SRM"
        The criterion whose chosen model gets coefficients and a forecast.
    horizon : int, default 5
        The number of years to forecast, from 1 to 200.
    quasi_extinction : float, optional
        Estimate the probability of a count below this threshold by each year of the forecast.
    bootstrap : int, default 2000
        The number of series simulated for the Dennis–Taper test. At least 19.
    seed : int, default 1
        The seed of all simulations.
    decimal : {".", ","}, optional
        The decimal mark, if the file is ambiguous.
    sheet : str, optional
        The sheet of a workbook, if several could be meant.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates, if the file is ambiguous.
    missing : str, float or sequence of these, optional
        Codes for a missing value, such as -9999, or "snow=99" for one column.
    real : str, float or sequence of these, optional
        Values that resemble such codes but are data.
    join : DataFrame, str, path or sequence of these, optional
        Further tables that hold covariates or removals.
    where : str, sequence of str or mapping, optional
        Conditions that select rows, such as "species=ibex" or {"species": "ibex"}.

    Returns
    -------
    CensusAnalysis
        The ranking, with the chosen model's coefficients, tests and forecast.

    Raises
    ------
    InputError
        If an option or the data are invalid, or if no candidate can be chosen.

    See Also
    --------
    select_models : The same analysis of each population in one table.

    Examples
    --------
    >>> import ecostudy
    >>> selection = ecostudy.select_model(
    ...     "examples/simulated_herds.csv",
    ...     covariates="snow",
    ...     harvest="cull",
    ...     delay=1,
    ...     where={"herd": "north"},
    ... )
    >>> selection.selected["SRM"]
    'N + N[t-1] + snow'
    >>> round(selection.carrying_capacity.estimate)
    875
    >>> selection.forecast["year"].tolist()
    [2026, 2027, 2028, 2029, 2030]
    """
    options = CensusOptions(
        year=year,
        count=count,
        covariates=covariates,
        log_base=log_base,
        lag=lag,
        delay=delay,
        nonlinear=nonlinear,
        harvest=harvest,
        harvest_timing=harvest_timing,
        threshold=threshold,
        threshold_value=threshold_value,
        first_year=first_year,
        last_year=last_year,
        interactions=interactions,
        marginality=marginality,
        max_terms=max_terms,
        candidates=candidates,
        criterion=criterion,
        horizon=horizon,
        quasi_extinction=quasi_extinction,
        bootstrap=bootstrap,
        seed=seed,
        decimal=decimal,
        sheet=sheet,
        date_order=date_order,
        missing=missing,
        real=real,
        join=join,
        where=where,
    )
    pipeline = CensusPipeline.from_options(frame, options)
    return pipeline.analyse_series(pipeline.read_sheets(frame))
