"""Optional results to report with a fit: goodness of fit, predictions, performance, a bootstrap."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.new_rows import INPUT_FILES_KEY
from ecostudy.occupancy.survey.inference.diagnostics import BOUNDARY
from ecostudy.occupancy.survey.inference.goodness_of_fit import (
    COUNTS,
    HISTORIES,
    GoodnessOfFitResult,
)
from ecostudy.occupancy.survey.logistic.bootstrap import BootstrapResult
from ecostudy.occupancy.survey.logistic.performance import PerformanceSummary, describe_size
from ecostudy.provenance import InputFile
from ecostudy.report.formatting import (
    MISSING,
    format_estimate,
    format_identifier,
    format_list,
    format_number,
    format_percent,
)
from ecostudy.report.tables.table import Table

MAX_LISTED_ITEMS = 30  # rows or names in a summary


class Extras(NamedTuple):
    """The keyword arguments of `summary`, `as_dict` and `save`."""

    fit_test: GoodnessOfFitResult | None = None
    check: PerformanceSummary | None = None
    predictions: pd.DataFrame | None = None
    plan: Sequence[PerformanceSummary] = ()  # power analysis: one summary per survey size
    bootstrap: BootstrapResult | None = None

    def build_blocks(self, survey: Survey) -> list[str | Table]:
        """Build the paragraphs and tables of the summary."""
        blocks: list[str | Table] = []
        if self.fit_test:
            blocks.append(describe_goodness_of_fit(survey, self.fit_test))
        if self.predictions is not None:
            blocks.append(build_prediction_table(self.predictions, "Predictions."))
        if self.bootstrap:
            blocks.append(_build_bootstrap_table(self.bootstrap))
        if self.check:
            blocks += build_performance_blocks(self.check)
        if self.plan:
            blocks.append(_build_power_analysis_table(self.plan))
        return blocks

    def build_data(self) -> dict[str, Any]:
        """Build the JSON data."""
        return {
            "fit_test": self.fit_test and self.fit_test._asdict(),
            "predictions": None
            if self.predictions is None
            else _convert_for_json(self.predictions),
            "check": self.check and self.check._asdict(),
            "plan": [performance._asdict() for performance in self.plan] or None,
            "bootstrap": self.bootstrap and self.bootstrap.table,
        }

    def build_frames(self) -> dict[str, pd.DataFrame]:
        """Build the data of the CSV files."""
        frames = {}
        if self.predictions is not None:
            frames["predictions"] = self.predictions
        if self.bootstrap:
            frames |= {
                "bootstrap": self.bootstrap.table,
                "bootstrap_samples": self.bootstrap.samples,
            }
        if self.check:
            frames["check"] = _build_performance_frame(self.check)
        if self.plan:
            size_frames = [
                _build_performance_frame(performance).assign(
                    sites=performance.sites, visits=performance.visits
                )
                for performance in self.plan
            ]
            frames["plan"] = pd.concat(size_frames)
        return frames

    def list_input_files(self) -> list[InputFile]:
        """List the files that were read for the predictions, which no output may replace."""
        if self.predictions is None:
            return []
        return [InputFile(*file) for file in self.predictions.attrs.get(INPUT_FILES_KEY, [])]


def build_numeric_table(
    name: str, caption: str, frame: pd.DataFrame, label_column_count: int
) -> Table:
    """Format `frame` to four significant digits, and drop its `note` column if that is empty."""
    if "note" in frame and not frame["note"].any():
        frame = frame.drop(columns="note")
    rows = [
        [format_number(value, 4) if isinstance(value, float) else str(value) for value in row]
        for row in frame.to_numpy()
    ]
    return Table(
        name, caption, [format_identifier(name) for name in frame], rows, label_column_count
    )


def describe_goodness_of_fit(survey: Survey, test: GoodnessOfFitResult) -> str:
    name = "MacKenzie–Bailey test" if test.statistic == HISTORIES else f"Test of sites' {COUNTS}"
    interpretation = "the model fits poorly" if test.p_value <= 0.05 else "no sign of poor fit"
    sentences = [
        f"{name}: chi-square {format_number(test.chi_square, 4)}, p = {test.p_value:.3g}, from"
        f" {test.simulations:,} simulations ({test.failed} failed); {interpretation}."
    ]
    if np.isnan(test.c_hat):
        sentences.append(
            "c-hat is not reported, because the bootstrap distribution of the statistic is too"
            " dispersed for this design."
        )
    else:
        sentences.append(f"c-hat is {format_number(test.c_hat)}.")
    if not survey.has_ordered_visits:
        sentences.append(
            f"To test whole detection histories, order the visits with {format_option('visit')}."
        )
    return " ".join(sentences)


def build_prediction_table(predictions: pd.DataFrame, caption: str) -> Table:
    """Tabulate the first `MAX_LISTED_ITEMS` predictions, noting extrapolation."""
    displayed_rows = predictions[:MAX_LISTED_ITEMS]
    labels = ["part", "row"] if displayed_rows.columns[0] == "part" else []
    extrapolation_notes = ("extrapolated in " + displayed_rows["outside"]).where(
        displayed_rows["extrapolated"], ""
    )
    notes = [
        "; ".join(filter(None, pair))
        for pair in zip(displayed_rows["note"], extrapolation_notes, strict=True)
    ]
    if extrapolated_count := predictions["extrapolated"].sum():
        caption += (
            f" {extrapolated_count:,} of {len(predictions):,} lie beyond the range of the survey."
        )
    if len(predictions) > MAX_LISTED_ITEMS:
        caption += (
            f" The first {MAX_LISTED_ITEMS} are shown; see {format_option('out')} or"
            f" {format_option('json')}."
        )
    limits = ["standard_error", "lower", "upper"] if displayed_rows["lower"].notna().any() else []
    displayed_rows = displayed_rows[[*labels, "probability", *limits]].assign(note=notes)
    return build_numeric_table("predictions", caption, displayed_rows, len(labels))


def _build_bootstrap_table(bootstrap: BootstrapResult) -> Table:
    caption = (
        f"Parametric bootstrap: {_describe_statuses(bootstrap.statuses)}.\nThe limits are"
        " bias-corrected 95% percentiles.\nThe p value is the proportion of simulations that"
        " reach the estimate."
    )
    if BOUNDARY in bootstrap.statuses:
        caption += "\nFits at the boundary can swamp a coefficient's bias and standard error."
    if bootstrap.table["lower"].isna().any():
        caption += (
            "\nLimits need a converged fit, no penalty, 39 simulations and at most 2.5% failed."
        )
    return build_numeric_table("bootstrap", caption, bootstrap.table, 1)


def _describe_statuses(status_counts: dict[str, int]) -> str:
    return format_list(f"{count:,} {status}" for status, count in status_counts.items())


def _format_optional_percent(proportion: float, mcse: float) -> str:
    return MISSING if np.isnan(proportion) else format_percent(proportion, mcse)


def build_performance_blocks(performance: PerformanceSummary) -> list[str | Table]:
    rows = [
        [
            row.part,
            row.term,
            format_number(row.true_value, 4),
            format_estimate(row.bias, row.bias_mcse),
            format_number(row.median_bias),
            format_percent(row.coverage, row.coverage_mcse),
            _format_optional_percent(row.power, row.power_mcse),
        ]
        for row in performance.table.itertuples()
    ]
    caption = (
        f"Simulated surveys: {_describe_statuses(performance.statuses)}.\nMonte Carlo standard"
        " errors are in brackets.\nAn interval that is not reported counts as not covering."
        "\nPower is the proportion of intervals that leave out 0."
    )
    header = ["part", "term", "true value", "bias", "median bias", "coverage, %", "power, %"]
    rmse, width, coverage = _format_precision(performance)
    precision = (
        f"With {describe_size(performance.sites, performance.visits)}, mean occupancy has a root"
        f" mean square error of {rmse}. Its interval is {width} wide on average, and its coverage"
        f" is {coverage}%."
    )
    return [Table("check", caption, header, rows, 2), precision, performance.conclusion]


def _format_precision(performance: PerformanceSummary) -> list[str]:
    """Format the RMSE of mean occupancy, and the width and coverage of its interval."""
    measures = performance.mean_occupancy
    return [
        format_estimate(measures["rmse"], measures["rmse_mcse"], 3),
        format_estimate(measures["interval_width"], measures["interval_width_mcse"], 3),
        format_percent(measures["coverage"], measures["coverage_mcse"]),
    ]


def _build_power_analysis_table(performances: Sequence[PerformanceSummary]) -> Table:
    """Tabulate precision and power, with a column for each survey size."""
    slopes = [performance.table.dropna(subset="power") for performance in performances]
    labels = [
        "Mean occupancy: root mean square error",
        "Its interval's mean width",
        "Its coverage, %",
        "Fits at the boundary, %",
        *(f"Power for {row.part} {row.term}, %" for row in slopes[0].itertuples()),
    ]
    columns = [
        [
            *_format_precision(performance),
            format_percent(performance.boundary_share, performance.boundary_share_mcse),
            *map(format_percent, table["power"], table["power_mcse"], strict=True),
        ]
        for performance, table in zip(performances, slopes, strict=True)
    ]
    caption = (
        f"Planned surveys, each simulated {sum(performances[0].statuses.values()):,} times from"
        " the fit.\nMonte Carlo standard errors are in brackets.\nPower is the proportion of 95%"
        " intervals that leave out 0.\nAn interval that is not reported counts as not covering,"
        " and as 1 wide."
    )
    sizes = [
        f"{performance.sites:,} × {performance.visits or 'as now'}" for performance in performances
    ]
    rows = [list(row) for row in zip(labels, *columns, strict=True)]
    return Table("plan", caption, ["sites × visits", *sizes], rows)


def _build_performance_frame(performance: PerformanceSummary) -> pd.DataFrame:
    mean_row = pd.DataFrame(
        [{"part": "occupancy", "term": "mean occupancy", **performance.mean_occupancy}]
    )
    return pd.concat([performance.table, mean_row])


def _convert_for_json(predictions: pd.DataFrame) -> pd.DataFrame:
    """Convert to strings the input's values that have no JSON type, such as dates."""
    cells = predictions.astype(object)
    for name, values in predictions.items():
        if values.dtype.kind not in "iufb":
            cells[name] = [
                value if isinstance(value, str | int | float) else str(value)
                for value in cells[name]
            ]
    return cells.astype(object).where(predictions.notna(), None)
