"""The ibex study's figures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure as Canvas

from ecostudy.papers.ibex import FEATURED_MODEL
from ecostudy.report.figures.style import (
    COLOURS,
    GREY,
    WIDTH,
    add_legend,
    create_panels,
    get_series_style,
)
from ecostudy.report.presentation import Figure

_OBSERVED_STYLE: dict[str, Any] = {"marker": "o", "color": "black", "ms": 3, "lw": 0.9}


def build_figures(
    summaries: dict[str, pd.DataFrame], winners: pd.DataFrame, credit: str
) -> list[Figure]:
    """Build the figures, each with the data `credit`. `winners` has the best model by threshold."""
    census, predictions = summaries["census"], summaries["predictions"]
    threshold = summaries["about"]["value"].iloc[0]
    figures = [
        Figure(
            "census",
            "The census, and the snow depth of the winter after each count.",
            partial(_draw_census, census=census, threshold=threshold),
        ),
        Figure(
            "leave_one_out",
            f"Leave-one-out predictions of model {FEATURED_MODEL}.",
            partial(_draw_leave_one_out, rows=predictions),
            "predictions",
        ),
        Figure(
            "trajectory",
            f"Model {FEATURED_MODEL} run forward from the first count with the observed snow and"
            " fitted noise.",
            partial(_draw_trajectory, census=census, rows=predictions),
            "predictions",
        ),
    ]
    if len(winners):
        draw = partial(
            _draw_thresholds, sweep=summaries["thresholds"], winners=winners, threshold=threshold
        )
        win_count = int((winners["model"] == FEATURED_MODEL).sum())
        caption = (
            "SRM scores against the depth at which high snow starts; lower is better. Markers show"
            f" the winner. Model {FEATURED_MODEL} wins at {win_count} of the {len(winners)}"
            " thresholds tried."
        )
        figures.append(Figure("thresholds", caption, draw))
    return [
        figure._replace(
            caption=figure.caption + credit,
            draw=partial(_draw_with_credit, draw=figure.draw, credit=credit),
        )
        for figure in figures
    ]


def _draw_with_credit(figure: Canvas, draw: Callable[[Canvas], None], credit: str) -> None:
    draw(figure)
    figure.supxlabel(credit, fontsize=6.5, color=GREY)


def _draw_census(figure: Canvas, census: pd.DataFrame, threshold: float) -> None:
    """Draw the counts above the snow depths, which are coloured by their side of `threshold`."""
    count_panel, snow_panel = create_panels(figure, 2, 1, height=1.7, sharex=True)
    figure.set_figwidth(WIDTH)
    count_panel.plot(census["year"], census["count"], **_OBSERVED_STYLE)
    count_panel.set_ylabel("ibex counted")
    snow_panel.bar(
        census["year"],
        census["snow"],
        color=[COLOURS[int(depth >= threshold)] for depth in census["snow"]],
    )
    line = snow_panel.axhline(threshold, color=GREY, ls="--", lw=0.9)
    snow_panel.legend([line], [f"threshold, {threshold:.1f} cm"], loc="upper right")
    snow_panel.set(xlabel="year", ylabel="snow depth, cm")


def _draw_leave_one_out(figure: Canvas, rows: pd.DataFrame) -> None:
    """Draw the observed counts and growth with their leave-one-out predictions."""
    labels = {"count": "ibex counted", "growth": "growth, ln(N[t+1] / N[t])"}
    for panel, (column, label) in zip(create_panels(figure, 2, 2), labels.items(), strict=True):
        handles = panel.plot(rows["year"], rows[column], **_OBSERVED_STYLE)
        handles += panel.plot(
            rows["year"], rows[f"predicted_{column}"], **get_series_style(1), ms=3, lw=0.9, ls="--"
        )
        panel.set(xlabel="year", ylabel=label)
    add_legend(figure, handles, ["observed", "predicted from the other years"])


def _draw_trajectory(figure: Canvas, census: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Draw the counts with the median and central 95% of the simulated trajectories."""
    (panel,) = create_panels(figure, 1, 1)
    figure.set_figwidth(WIDTH)
    band = panel.fill_between(
        rows["year"], rows["lower"], rows["upper"], color=COLOURS[0], alpha=0.2, lw=0
    )
    handles = panel.plot(census["year"], census["count"], **_OBSERVED_STYLE)
    handles += panel.plot(rows["year"], rows["simulated"], color=COLOURS[0])
    panel.set(xlabel="year", ylabel="ibex")
    add_legend(figure, [*handles, band], ["observed", "median simulation", "95% of simulations"])


def _draw_thresholds(
    figure: Canvas, sweep: pd.DataFrame, winners: pd.DataFrame, threshold: float
) -> None:
    """Draw each winning model's SRM score against the threshold, marked where it wins."""
    (panel,) = create_panels(figure, 1, 1, height=3.0)
    figure.set_figwidth(WIDTH)
    handles, labels = [], []
    for index, (name, winning_rows) in enumerate(winners.groupby("name", sort=False)):
        rows, model = sweep[sweep["name"] == name], winning_rows["model"].iloc[0]
        panel.plot(
            rows["threshold"],
            rows["SRM"],
            color=get_series_style(index)["color"],
            lw=0.7,
            drawstyle="steps-pre",
        )
        handles += panel.plot(
            winning_rows["threshold"],
            winning_rows["SRM"],
            ls="",
            **get_series_style(index),
            ms=5,
            zorder=3,
        )
        labels.append(f"linear: {name}" if pd.isna(model) else f"model {model}")
    handles.append(panel.axvline(threshold, color=GREY, ls="--", lw=0.9))
    panel.set(xlabel="high snow starts at, cm", ylabel="SRM")
    add_legend(figure, handles, [*labels, "threshold used"])
