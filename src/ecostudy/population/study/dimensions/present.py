"""The tables, figures, findings and methods of the study of VC dimensions."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from ecostudy.population.model.vc_dimension import compute_agreement_bound
from ecostudy.population.study.dimensions import DimensionConfig
from ecostudy.population.study.report.equations import get_model_equations
from ecostudy.population.study.vc_dimension import SIZE_RANGE
from ecostudy.report.factors import describe_grid, present_by_factor
from ecostudy.report.figures.style import COLOURS, GREY, add_legend, create_panels, set_log_scale
from ecostudy.report.formatting import format_count, format_estimate, format_level
from ecostudy.report.frames import pool_rows
from ecostudy.report.measures import MCSE_NOTE, Quantity, build_measures_table
from ecostudy.report.presentation import Figure, Presentation

_DIMENSION = Quantity("estimate", "measured VC dimension")
_MAX_PANELS = 12
_MEASURED_STYLE: dict[str, Any] = {"color": COLOURS[0], "marker": "o", "ls": ""}
_FITTED_STYLE: dict[str, Any] = {"color": COLOURS[1]}
_NOMINAL_STYLE: dict[str, Any] = {"color": GREY, "ls": ":"}


def build_presentation(config: DimensionConfig, summaries: dict[str, pd.DataFrame]) -> Presentation:
    """Build the table of estimates, the fitted curves, the findings and the methods."""
    summary = summaries["summary"]
    # One row for each candidate, at the size_ratio nearest to the default.
    distance = np.abs(np.log(summary["size_ratio"] * SIZE_RANGE[0] / SIZE_RANGE[1]))
    default_rows = summary.loc[distance.groupby(summary["candidate"], sort=False).idxmin()]
    table = build_measures_table(
        "vc_dimension",
        "The VC dimension, calibrated on linear models. It is infinite if it is beyond the largest"
        " of those, and missing if over a tenth of the fits at some n failed." + MCSE_NOTE,
        summary,
        ["candidate", "parameters", "size_ratio"],
        [_DIMENSION],
    )
    curves = Figure(
        "fitted_curves",
        "Agreement with 2n random labels, the curve fitted to it, and the curve that the number of"
        " parameters would give. Bars reach two Monte Carlo standard errors.",
        partial(_draw_curves, summary=default_rows.head(_MAX_PANELS), curves=summaries["curves"]),
    )
    presentation = Presentation(
        tables=[table],
        figures=[curves],
        findings=[
            f"{row.candidate}, with {format_count(row.parameters, 'parameter')}, measures"
            f" {format_estimate(row.estimate, row.estimate_mcse, 2)} where the largest N is"
            f" {format_level(row.size_ratio)} times the smallest."
            for row in default_rows.head(_MAX_PANELS).itertuples()
        ],
        methods=_describe_methods(config, summary),
        equations={
            **get_model_equations(summary["candidate"]),
            "Fitted curve": (
                "Φ(τ) = 0.16 s (√(1 + 1.2 / s) + 1), where s = (ln 2τ + 1) / (τ − 0.14928) and τ is"
                " n over the dimension. It is 1 for τ below ½."
            ),
        },
    )
    if config.figures == "all":
        finite = summary.replace(np.inf, np.nan)
        presentation.figures += present_by_factor(
            finite, None, ["size_ratio"], "candidate", [_DIMENSION], pool_rows
        ).figures
    return presentation


def _draw_curves(figure: Canvas, summary: pd.DataFrame, curves: pd.DataFrame) -> None:
    """Draw agreement against n for each row of `summary`, with the fitted and nominal curves."""
    axes = create_panels(figure, len(summary), 3, height=1.9, sharey=True)
    for panel, row in zip(axes, summary.itertuples(), strict=True):
        curve = curves.query("candidate == @row.candidate and size_ratio == @row.size_ratio")
        n = np.geomspace(curve["n"].min(), curve["n"].max(), 100)
        panel.plot(n, compute_agreement_bound(n / row.parameters), **_NOMINAL_STYLE)
        panel.plot(n, compute_agreement_bound(n / row.raw), **_FITTED_STYLE)
        panel.errorbar(
            curve["n"], curve["agreement"], 2 * curve["agreement_mcse"], **_MEASURED_STYLE
        )
        set_log_scale(panel, "x", n[0], n[-1])
        panel.set(xlabel="n", ylim=(0, 1.02))
        panel.set_title(f"{row.candidate}\nraw {row.raw:.2f}, calibrated {row.estimate:.2f}")
    for panel in axes[::3]:
        panel.set_ylabel("agreement")
    handles = [
        Line2D([], [], **style) for style in (_MEASURED_STYLE, _FITTED_STYLE, _NOMINAL_STYLE)
    ]
    add_legend(figure, handles, ["measured", "fitted curve", "curve at the number of parameters"])


def _describe_methods(config: DimensionConfig, summary: pd.DataFrame) -> dict[str, str]:
    return {
        "Aims": "To measure the VC dimension of population models.",
        "Data-generating mechanisms": (
            f"2n values of N, uniform up to {SIZE_RANGE[1]:g}, with standard normal covariates and"
            " random growths of ±1, for n from half the number of parameters to 30 times it."
            f" {format_count(config.replicates, 'trial')} of each setting:"
            f" {describe_grid(summary, ['candidate', 'size_ratio'])}."
        ),
        "Methods": (
            "Agreement is one minus twice the proportion of fitted values with the wrong sign. The"
            " raw dimension fits the curve of Vapnik, Levin and LeCun (1994) to its means. Linear"
            " models with 1, 2, 4 or more coefficients go through the same trials, and the"
            " estimate is interpolated between their sizes."
        ),
        "Performance measures": "The estimate, with a jackknife error over the trials.",
    }
