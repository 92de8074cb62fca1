"""The Ricker study's tables, figures, findings and methods."""

from functools import partial

import numpy as np
import pandas as pd

from ecostudy.engine.results.montecarlo import BOXPLOT_PROBABILITIES
from ecostudy.papers.ricker import build_checks, format_recognition_item, select_best_competitors
from ecostudy.papers.scorecard import get_printed_value
from ecostudy.population.study.config.settings import MEASURED_SRM, RickerConfig, RickerSetting
from ecostudy.population.study.report.equations import build_equations
from ecostudy.population.study.report.interpretation import match_interpretation
from ecostudy.population.study.selection import list_measurement_targets
from ecostudy.population.study.summarise import COUNT_COLUMNS, pool_settings
from ecostudy.population.study.vc_dimension import SIZE_RANGE, measure_default_dimension
from ecostudy.report.factors import describe_grid, present_by_factor
from ecostudy.report.figures.lines import draw_lines
from ecostudy.report.figures.plots import BOX_NOTE, draw_box_plots
from ecostudy.report.formatting import (
    format_count,
    format_estimate,
    format_list,
    format_number,
    format_percent,
)
from ecostudy.report.measures import MCSE_NOTE, Quantity, View, build_measures_table
from ecostudy.report.presentation import Figure, Presentation
from ecostudy.report.tables.table import Table, build_crosstab, tabulate_frame

FACTORS = list(RickerSetting.model_fields)
_RATE = Quantity("rate", "recognised", is_proportion=True)
_RECOGNISED = _RATE._replace(column="recognised")
_DENSITY_DEPENDENT = Quantity("density_dependent", "density dependence found", is_proportion=True)
_RISK, _LOG_RISK = Quantity("risk", "mean risk"), Quantity("log_risk", "mean ln risk")


def build_presentation(config: RickerConfig, summaries: dict[str, pd.DataFrame]) -> Presentation:
    """Build the study's tables, figures, findings, methods and scorecard checks."""
    summary, overall, risk = summaries["summary"], summaries["overall"], summaries["risk"]
    interpretation = match_interpretation(config, summary)
    presentation = Presentation(
        tables=_build_tables(summaries, has_paper_design=interpretation is not None),
        figures=_build_figures(summaries["recognition"].dropna(subset="rate"), risk),
        findings=_describe_findings(overall, risk),
        methods=_describe_methods(config, summary),
        checks=build_checks(summaries, interpretation, config.replicates) if interpretation else [],
        equations=build_equations(config, summary["model"]),
    )
    if interpretation:
        presentation.tables.insert(-1, _build_lead_table(summaries["differences"]))
    if MEASURED_SRM in config.criteria:
        presentation.tables += _build_dimension_tables(config)
    if config.figures == "all":
        differences = summaries["differences"]
        differences = differences.assign(
            criterion=[f"{name} − {config.baseline}" for name in differences["criterion"]]
        )
        measures = [_RECOGNISED, _DENSITY_DEPENDENT, _RISK, _LOG_RISK]
        if summary["horizon"].nunique() > 1:  # selection does not depend on the horizon
            measures = [_LOG_RISK, _RISK]
        elif overall["rate"].isna().all() or set(overall["model"]) == {"random_walk"}:
            measures = measures[1:]
        presentation.extend(
            present_by_factor(
                summary,
                differences,
                FACTORS,
                "criterion",
                measures,
                pool_settings,
                facet="model",
            )
        )
    if interpretation:
        presentation.add_to_captions(f" Reading: {interpretation}.")
    return presentation


def _build_lead_table(differences: pd.DataFrame) -> Table:
    """Count the settings in which SRM has a higher recognition rate than both FPE and SIC."""
    comparisons = select_best_competitors(differences).assign(
        leads=lambda rows: rows["recognised"] < 0
    )
    groups = [*comparisons.groupby("model", sort=False)["leads"], ("all", comparisons["leads"])]
    return Table(
        "settings_led",
        "In how many settings SRM recognises more series than both FPE and SIC.",
        ["model", "settings", "led by SRM", "%"],
        [
            [str(model), str(len(is_led)), str(is_led.sum()), f"{100 * is_led.mean():.1f}"]
            for model, is_led in groups
        ],
        data="differences",
    )


def _build_tables(summaries: dict[str, pd.DataFrame], has_paper_design: bool) -> list[Table]:
    """Build the tables of recognition, confusion, risk and failures.

    If `has_paper_design`, the recognition tables include the slides' printed values.
    """
    overall, confusion = summaries["overall"], summaries["confusion"]

    def build_rate_table(name: str, caption: str, frame: pd.DataFrame, row: str) -> Table:
        build_table = partial(
            build_crosstab,
            name,
            frame=frame,
            rows=[row],
            columns=["criterion"],
            headings={"series_length": "q"},
            data="overall" if row == "model" else "recognition",
        )
        cells = list(map(format_percent, frame["rate"], frame["mcse"], strict=True))
        table = build_table(
            f"{caption}{MCSE_NOTE} Failed series: {frame['failed'].max():,} at most in a cell.",
            cells=cells,
        )
        table.part = "" if row == "model" else frame["model"].iloc[0]
        lengths = frame.get("series_length", [None] * len(frame))
        items = map(
            format_recognition_item, frame["model"], frame["criterion"], lengths, strict=True
        )
        values = [get_printed_value("ricker", item) for item in items]
        if has_paper_design and any(values):
            table.printed = build_table(caption, cells=[value or "–" for value in values])
        return table

    tables = [
        build_rate_table(
            "recognition", "Percent of series whose generating model is chosen.", overall, "model"
        )
    ]
    for model, frame in summaries["recognition"].groupby("model", sort=False):
        caption = f"Model {model}: percent recognised, by series length q."
        if frame["rate"].notna().any():
            tables.append(
                build_rate_table(
                    "recognition_by_length",
                    caption,
                    frame.sort_values("series_length", kind="stable"),
                    "series_length",
                )
            )
    selection_measures = [
        Quantity("too_small", "too small", True),
        _RECOGNISED,
        Quantity("too_large", "too large", True),
        _DENSITY_DEPENDENT,
    ]
    if overall["not_nested"].any():
        selection_measures.insert(-1, Quantity("not_nested", "of another kind", True))
    renamed = overall.rename(columns={"rate": "recognised", "mcse": "recognised_mcse"})
    risk = summaries["risk"]
    risk_table = build_measures_table(
        "risk",
        "Prediction risk: the mean squared error of forecast ln N." + MCSE_NOTE,
        risk,
        ["model", "criterion"],
        [_RISK, _LOG_RISK],
    )
    risk_table.header[-1:-1] = ["median risk", "forecast overflowed"]
    for row, median, count in zip(risk_table.rows, risk["median"], risk["unscored"], strict=False):
        row[-1:-1] = [format_number(median), str(count)]
    return [
        *tables,
        build_measures_table(
            "confusion",
            "Whether each criterion errs toward smaller or larger models." + MCSE_NOTE,
            renamed,
            ["model", "criterion"],
            selection_measures,
            "overall",
        ),
        build_crosstab(
            "confusion",
            "Percent of series for which each candidate is chosen." + MCSE_NOTE,
            confusion,
            ["model", "criterion"],
            ["selected"],
            list(map(format_percent, confusion["rate"], confusion["mcse"], strict=True)),
        ),
        risk_table,
        tabulate_frame(
            "failures",
            "A failed series died out or overflowed, and is left out; or the criterion was"
            " undecided, which counts as not recognised. An unscored one had a model chosen whose"
            " forecast overflowed, so its risk is infinite.",
            overall[["model", "criterion", *COUNT_COLUMNS]],
            stub=2,
            data="overall",
        ),
    ]


def _build_dimension_tables(config: RickerConfig) -> list[Table]:
    """Return the table of the VC dimensions that `SRM_measured` uses, if it measures any."""
    rows = []
    for target in list_measurement_targets(config).values():
        measurement = measure_default_dimension(target)
        measured = format_estimate(measurement.estimate, measurement.mcse, 2)
        rows.append(
            [target.name, str(target.parameter_count), measured, str(measurement.failure_count)]
        )
    caption = (
        f"The VC dimensions that {MEASURED_SRM} uses, measured with N uniform from"
        f" {SIZE_RANGE[0]:g} to {SIZE_RANGE[1]:g}. A linear model's is its number of parameters."
    )
    header = ["candidate", "parameters", "measured", "failed fits"]
    return [Table("vc_dimension", caption + MCSE_NOTE, header, rows)] if rows else []


def _build_figures(recognition: pd.DataFrame, risk: pd.DataFrame) -> list[Figure]:
    """Build the box plots of risk and, if series length varies, the recognition curves."""
    groups = {f"model {model}": frame for model, frame in risk.groupby("model", sort=False)}
    draw = partial(
        draw_box_plots,
        groups=groups,
        x="criterion",
        series="criterion",
        quantiles=list(BOXPLOT_PROBABILITIES),
        labels=("", "prediction risk"),
        mean="risk",
    )
    caption = "Prediction risk of the chosen model, over series and settings. "
    figures = [Figure("risk", caption + BOX_NOTE + " Diamonds are means.", draw)]
    if recognition["series_length"].nunique() > 1:
        draw = partial(
            draw_lines,
            frame=recognition.rename(columns={"mcse": "rate_mcse"}),
            view=View("series_length", [], "model", [], recognition),
            series="criterion",
            measures=[_RATE],
        )
        caption = (
            "Percent of series for which each criterion chooses the true model, by series length q."
            " Bands reach two Monte Carlo standard errors."
        )
        figures.insert(0, Figure("recognition", caption, draw))
    return figures


def _describe_findings(overall: pd.DataFrame, risk: pd.DataFrame) -> list[str]:
    """Return a finding for each generating model, then one on the failed series."""
    findings = []
    for model, frame in overall.groupby("model", sort=False):
        if frame["rate"].notna().any() and model != "random_walk":
            outcome, rates = "The generating model is chosen", frame["rate"]
        else:
            outcome, rates = "Density dependence is found", frame["density_dependent"]
        ranked = rates.dropna().sort_values(ascending=False)
        clauses = [
            f"{rate:.0%} of series by {frame['criterion'][row]}" for row, rate in ranked.items()
        ]
        if clauses:
            clauses[1:] = [clause.replace(" of series", "") for clause in clauses[1:]]
            risk_sentence = _describe_lowest_risk(
                risk[risk["model"] == model].set_index("criterion")
            )
            findings.append(
                f"Model {model}: {outcome.lower()} in {format_list(clauses)}. {risk_sentence}"
            )
    totals = overall.groupby("criterion")[["series", "failed", "unscored"]].sum().max()
    endings = [
        f"at most {totals[column]:,} {description} under any one criterion"
        for column, description in (
            ("failed", "failed"),
            ("unscored", "had a forecast that overflowed"),
        )
        if totals[column]
    ]
    ending = format_list(endings) or "none failed"
    return [*findings, f"Of {format_count(totals['series'], 'series', 'series')}, {ending}."]


def _describe_lowest_risk(risk: pd.DataFrame) -> str:
    """Name the criterion with the lowest mean risk, among those whose forecasts are all finite."""
    ranked = risk["risk"][np.isfinite(risk["risk"]) & (risk["undecided"] == 0)]
    if ranked.empty:
        return "No criterion gave a finite forecast for every series, so none has the lowest risk."
    text = f"The lowest mean risk is {ranked.idxmin()}'s, {format_number(ranked.min())}"
    if len(ranked) == len(risk):
        return f"{text}."
    others = format_list(risk.index.difference(ranked.index, sort=False))
    return f"{text}; {others} gave no finite forecast for some series."


def describe_data_generation(config: RickerConfig, summary: pd.DataFrame) -> str:
    """Describe the generating process and the grid, for the report's methods section."""
    used_factors = [name for name in FACTORS if (summary[name] != 0).any()]
    setting_count = len(summary[FACTORS].drop_duplicates())
    return (
        "Growth ln(N[t+1] / N[t]) is a constant, plus any density dependence, plus any effects"
        " of standard normal covariates, plus normal noise."
        f" {format_count(config.replicates, 'series', 'series')} for each of"
        f" {format_count(setting_count, 'setting')}: {describe_grid(summary, used_factors)}."
        " A factor is 0 in a model that does not use it."
    )


def _describe_methods(config: RickerConfig, summary: pd.DataFrame) -> dict[str, str]:
    discard_note = f" A candidate whose slope against N is {config.discard} is discarded."
    local_note = ""
    if config.has_local:
        local_note = (
            " It also chooses the neighbours and the degree of the local model, which is preferred"
            " where leave-one-out around the whole local procedure gives it the lower error."
        )
    return {
        "Aims": (
            f"To compare {format_list(config.criterion_names)} as ways to choose a population"
            " model."
        ),
        "Data-generating mechanisms": describe_data_generation(config, summary),
        "Estimands": "The generating model, and ln N at the forecast horizon.",
        "Methods": (
            f"Candidates {format_list(config.candidate_names)} are fitted; the built-in ones by"
            f" least squares.{'' if config.discard == 'none' else discard_note} Each criterion"
            f" chooses its lowest score, and a tie goes to the smaller model.{local_note}"
        ),
        "Performance measures": (
            "How often the choice is right, too small, too large or density dependent; and risk,"
            " the squared error of the forecast averaged over a series' test draws. The series is"
            " the unit of Monte Carlo error. Pooled rates weight settings equally."
        ),
    }
