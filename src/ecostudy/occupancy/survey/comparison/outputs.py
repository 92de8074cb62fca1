"""A comparison of models as text, as JSON data and as files."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ecostudy.interface import format_option
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.survey.comparison.result import ModelSetFit
from ecostudy.occupancy.survey.inference.diagnostics import CONVERGED
from ecostudy.occupancy.survey.report import outputs, text
from ecostudy.occupancy.survey.report.extras import Extras, build_numeric_table
from ecostudy.occupancy.survey.report.figures import build_effect_figures
from ecostudy.report.analysis_files import AnalysisFiles
from ecostudy.report.formatting import format_count, format_list, format_number
from ecostudy.report.result import Blocks
from ecostudy.report.tables.table import Table

_MAX_DISPLAYED_MODELS = 30  # models in a summary or a manuscript's table


def _build_model_table(comparison: ModelSetFit) -> Table:
    models, criterion = comparison.models, comparison.criterion

    def format_fixed(value: float, decimals: int) -> str:
        return f"{value:.{decimals}f}" if np.isfinite(value) else format_number(value)

    rows = [
        [
            *row[list(SUBMODELS)],
            str(row["K"]),
            *(format_fixed(row[key], 2) for key in ("log_likelihood", criterion, "delta")),
            format_fixed(row["weight"], 3),
            row["status"],
        ]
        for _, row in models[:_MAX_DISPLAYED_MODELS].iterrows()
    ]
    caption = f"{format_count(len(models), 'model')}, ranked by {criterion}."
    if comparison.c_hat > 1:
        caption += f" K counts c-hat, which is {format_number(comparison.c_hat)}."
    if len(models) > _MAX_DISPLAYED_MODELS:
        displayed_weight = models["weight"][:_MAX_DISPLAYED_MODELS].sum()
        caption += f" These {_MAX_DISPLAYED_MODELS} hold {displayed_weight:.1%} of the weight."
    header = [*SUBMODELS, "K", "log-likelihood", criterion, f"Δ{criterion}", "weight", "status"]
    return Table("models", caption, header, rows, 2)


def _build_manuscript_model_table(comparison: ModelSetFit) -> Table:
    """Build the model table without its status column, so that it fits one LaTeX panel."""
    table = _build_model_table(comparison)
    rows = [
        [occupancy, detection if status == CONVERGED else f"{detection} [{status}]", *numbers]
        for occupancy, detection, *numbers, status in table.rows
    ]
    remark = "Each fit converged."
    if any(row[-1] != CONVERGED for row in table.rows):
        remark = "A fit converged unless its status follows in brackets."
    header = [heading.replace("log-likelihood", "log L") for heading in table.header[:-1]]
    caption = f"{table.caption} L is the likelihood. {remark}"
    return replace(table, caption=caption, header=header, rows=rows)


def _build_average_tables(comparison: ModelSetFit) -> list[Table]:
    """Build the tables of averaged coefficients and, if any formula has a term, summed weights."""
    caption = (
        "Coefficients averaged over the models, on the logit scale, with 95% intervals.\nA model"
        " without the term counts as giving 0."
    )
    averages = comparison.averaged_coefficients.drop(columns="conditional_estimate")
    tables = [build_numeric_table("averaged_coefficients", caption, averages, 2)]
    rows = [
        [row.part, row.term, f"{row.models:,}", f"{row.weight:.3f}"]
        for row in comparison.term_weights.itertuples()
    ]
    caption = (
        f"Summed weight of the models that have each term, among {len(comparison.models):,}."
        "\nCompare only terms that are in equally many models."
    )
    if rows:
        tables.append(Table("term_weights", caption, ["part", "term", "models", "weight"], rows, 2))
    return tables


def _get_average_frames(comparison: ModelSetFit) -> dict[str, pd.DataFrame]:
    return {
        "averaged_coefficients": comparison.averaged_coefficients,
        "term_weights": comparison.term_weights,
    }


def _build_derived_parameter_table(comparison: ModelSetFit) -> Table:
    caption = "Occupancy and detection, averaged over the models, with 95% intervals."
    return text.build_derived_parameter_table(comparison.headline, caption)


def _describe_caveats(comparison: ModelSetFit, extras: Extras) -> str:
    """Describe truncation, unconverged models, and which model each of `extras` refers to."""
    models, sentences = comparison.models, []
    if len(models) > _MAX_DISPLAYED_MODELS:
        sentences.append(f"{format_option('out')} and {format_option('json')} list every model.")
    unconverged = models[models["status"] != CONVERGED]
    if len(unconverged):
        status_counts = format_list(
            f"{count:,} {status}" for status, count in unconverged["status"].value_counts().items()
        )
        sentences.append(
            f"Models without one clear optimum ({status_counts}) hold"
            f" {unconverged['weight'].sum():.1%} of the weight."
        )
    if extras.predictions is not None:
        sentences.append("Predictions are averaged over the models.")
    if extras.fit_test:
        sentences.append("The fit test is of the model with the most parameters.")
    if extras.check or extras.plan or extras.bootstrap:
        sentences.append("Simulations refit the best model alone, and do not repeat its choice.")
    return " ".join(sentences)


def build_blocks(comparison: ModelSetFit, extras: Extras) -> Blocks:
    """Build the paragraphs and tables of the summary."""
    best = comparison.best
    formulas = comparison.models.loc[1]
    return [
        *text.describe_survey(comparison.survey),
        _build_derived_parameter_table(comparison),
        _build_model_table(comparison),
        _describe_caveats(comparison, extras),
        *_build_average_tables(comparison),
        (
            f"The best model has occupancy ~ {formulas['occupancy']} and detection ~"
            f" {formulas['detection']}. Status: {best.status}. {text.describe_status(best)} Its"
            " own intervals, below, take no account of its having been chosen."
        ),
        *text.build_fit_blocks(best),
        *extras.build_blocks(comparison.survey),
    ]


def build_data(comparison: ModelSetFit, extras: Extras) -> dict[str, Any]:
    """Build the best model's JSON data, with model-averaged derived parameters and posterior."""
    comparison_data = {
        **comparison.headline.to_dict("index"),
        "posterior": comparison.posterior,
        "criterion": comparison.criterion,
        "models": comparison.models.reset_index(),
        **_get_average_frames(comparison),
    }
    return outputs.build_data(comparison.best, extras) | comparison_data


def build_files(comparison: ModelSetFit, extras: Extras) -> AnalysisFiles:
    """Build the CSV data, LaTeX tables and figures of a comparison."""
    best = comparison.best
    frames = outputs.build_frames(best, extras) | {
        "models": comparison.models.reset_index(),
        "headline": comparison.headline.reset_index(),
        "posterior": comparison.posterior,
        **_get_average_frames(comparison),
    }
    plotted_submodels = [
        submodel
        for submodel, candidates in zip(SUBMODELS, comparison.candidates, strict=True)
        if not any(candidate.design.dependent_term for candidate in candidates)
    ]
    title = (
        "Effects with 95% intervals, averaged over"
        f" {format_count(len(comparison.models), 'model')}."
    )
    return AnalysisFiles(
        comparison.survey.provenance.add_files(extras.list_input_files()),
        frames,
        [
            _build_derived_parameter_table(comparison),
            _build_manuscript_model_table(comparison),
            *_build_average_tables(comparison),
            text.build_coefficient_table(best, "The best model's coefficients"),
        ],
        build_effect_figures(comparison, title, plotted_submodels),
    )
