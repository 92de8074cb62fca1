"""The tables, figures, findings and methods of the study of local models."""

from functools import partial

import numpy as np
import pandas as pd

from ecostudy.population.study.local_models import LocalConfig
from ecostudy.population.study.report.equations import build_equations
from ecostudy.population.study.report.present import FACTORS, describe_data_generation
from ecostudy.report.factors import present_by_factor
from ecostudy.report.figures.lines import draw_lines
from ecostudy.report.formatting import format_list, format_number
from ecostudy.report.frames import pool_rows
from ecostudy.report.measures import MCSE_NOTE, Quantity, View
from ecostudy.report.presentation import Figure, Presentation
from ecostudy.report.tables.table import build_crosstab

_RISK = Quantity("relative_risk", "mean risk ÷ noise variance")
_LOG_RISK = Quantity("log_relative_risk", "mean ln of that ratio")
_SELECTION_MEASURES = [
    Quantity("neighbours", "years used as neighbours", is_proportion=True),
    Quantity("line", "line chosen", is_proportion=True),
    Quantity("local_chosen", "local chosen", is_proportion=True),
]
_MEASURES = [_RISK, _LOG_RISK, *_SELECTION_MEASURES]


def build_presentation(config: LocalConfig, summaries: dict[str, pd.DataFrame]) -> Presentation:
    """Build the tables and figures of forecast risk and of the selected local models."""
    summary, labels = summaries["summary"], ["model", "series_length"]
    pooled = pool_rows(
        summary, [*labels, "method"], [measure.column for measure in _MEASURES], ["failed"]
    )
    presentation = Presentation(
        findings=_describe_findings(summary), methods=_describe_methods(config, summary)
    )
    presentation.equations = build_equations(config, summary["model"])
    for measure in _MEASURES:
        is_applicable = pooled.groupby("method")[measure.column].transform("count") > 0
        rows = pooled[is_applicable] if measure in _SELECTION_MEASURES else pooled
        if len(rows):
            caption = (
                f"By model and series length: {measure.heading}.{MCSE_NOTE}"
                f" Failed series: {rows['failed'].max():,} at most in a cell."
            )
            cells = measure.format_cells(rows)
            presentation.tables.append(
                build_crosstab(measure.column, caption, rows, labels, ["method"], cells)
            )
    draw = partial(
        draw_lines,
        frame=pooled.replace(np.inf, np.nan),
        view=View("series_length", [], "model", [], pooled),
        series="method",
        measures=[_RISK, _LOG_RISK],
    )
    caption = "Forecast risk by series length. Bands reach two Monte Carlo standard errors."
    presentation.figures.append(Figure("local_risk", caption, draw))
    if config.figures == "all":
        # Omit factors that vary only between models: their effect is confounded with the model's.
        level_counts = summary.groupby("model")[FACTORS].nunique().max()
        factors = ["model", *level_counts.index[level_counts > 1]]
        differences = summaries["differences"]
        differences = differences.assign(
            method=differences["method"] + " − " + differences["baseline"]
        )
        differences = differences.drop(columns=[measure.column for measure in _SELECTION_MEASURES])
        presentation.extend(
            present_by_factor(
                summary, differences, factors, "method", _MEASURES[:4], pool_rows, facet="model"
            )
        )
    return presentation


def _describe_findings(summary: pd.DataFrame) -> list[str]:
    """Rank the methods by mean relative risk, for each generating model."""
    findings = []
    risks = pool_rows(summary, ["model", "method"], [_RISK.column]).dropna(subset=_RISK.column)
    for model, rows in risks.sort_values(_RISK.column).groupby("model", sort=False):
        ranked = [f"{row.method} {format_number(row.relative_risk)}" for row in rows.itertuples()]
        findings.append(f"Model {model}, {_RISK.label}, lowest first: {format_list(ranked, 20)}.")
    return findings


def _describe_methods(config: LocalConfig, summary: pd.DataFrame) -> dict[str, str]:
    return {
        "Aims": "To find which criterion should tune a local model, and when local beats global.",
        "Data-generating mechanisms": describe_data_generation(config, summary),
        "Estimands": "ln N at the forecast horizon.",
        "Methods": (
            "A local model fits a constant and a line to the k years nearest in N, for every k"
            f" from 4 up, and keeps the best by {format_list(config.criteria)} in turn. Each of"
            f" {format_list(config.candidate_names[:-1])} is fitted to all the years. In 'local or"
            f" global', {config.criteria[0]} chooses among those and tunes the local model, and"
            " leave-one-out around the whole local procedure decides between the two."
        ),
        "Performance measures": (
            "Risk is the squared error of the forecast, averaged over a series' test draws. A few"
            " wild forecasts weigh heavily on its mean, so the mean of its logarithm is given too."
        ),
    }
