"""Diagnostics of EM's apparent advantage: early stopping, boundary fits and variation by truth.

Each presentation is empty unless the study's methods and grid support it.
"""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ecostudy.occupancy.study.paper_protocol import match_interpretations
from ecostudy.occupancy.study.report.summary_view import LAMBDAS, PAPER_MEASURES, SummaryView
from ecostudy.occupancy.study.summary.pooling import pool_over_truths
from ecostudy.papers.occupancy import get_printed_cell
from ecostudy.report.figures.style import (
    COLOURS,
    add_legend,
    create_panels,
    get_series_style,
    set_log_scale,
)
from ecostudy.report.formatting import (
    format_count,
    format_estimate,
    format_level,
    format_list,
    format_number,
    format_percent,
)
from ecostudy.report.measures import MCSE_NOTE
from ecostudy.report.presentation import Figure, Presentation
from ecostudy.report.tables.table import tabulate_frame

_MIN_TRUTHS = 20


def present_boundary_fits(results: SummaryView) -> Presentation:
    """Tabulate the contribution of boundary fits to each method's unpenalised MSE."""
    frame = results.means[(results.means[LAMBDAS] == 0).all(axis=1)]
    if not frame["boundary"].any() or "mse" not in frame or frame["mse"].isna().all():
        return Presentation()
    proportions = frame["mse_boundary"] / frame["mse"]
    cells = frame[[*results.factors, "method"]].assign(
        **{
            "boundary fits, %": list(
                map(
                    format_percent, frame["boundary_rate"], frame["boundary_rate_mcse"], strict=True
                )
            ),
            "mean MSE": list(map(format_estimate, frame["mse"], frame["mse_mcse"], strict=True)),
            "from boundary fits": list(
                map(format_estimate, frame["mse_boundary"], frame["mse_boundary_mcse"], strict=True)
            ),
            "their proportion, %": [f"{100 * value:.0f}" for value in proportions],
            "failed": frame["failed"],
        }
    )
    caption = (
        "Diverging fits without a penalty, stopped where a coefficient reaches"
        f" {format_level(results.config.bound)}."
    )
    table = tabulate_frame(
        "runaways",
        caption + MCSE_NOTE,
        cells,
        len(results.factors) + 1,
        results.get_summary_name("summary"),
    )
    return Presentation([table], findings=[_describe_boundary_fits(results, len(frame))])


def _describe_boundary_fits(results: SummaryView, row_count: int) -> str:
    """Describe the method with the largest MSE from boundary fits, pooled over designs."""
    summary = results.summaries["summary"]
    measures = ["boundary_rate", "mse", "mse_boundary"]
    pooled = pool_over_truths(summary[(summary[LAMBDAS] == 0).all(axis=1)], ["method"], measures)
    worst = pooled.sort_values("mse_boundary", ascending=False, kind="stable").iloc[0]
    design_count = row_count // len(pooled)
    averaging_note = f", averaged over {design_count:,} designs," if design_count > 1 else ","
    text = (
        f"Without a penalty{averaging_note} {worst['boundary_rate']:.1%} of the fits by"
        f" {worst['method']} diverge"
    )
    if not np.isfinite(worst["mse"]):
        return f"{text}."
    return (
        f"{text}, and they make up {worst['mse_boundary'] / worst['mse']:.0%} of its mean error of"
        f" {format_number(worst['mse'])}."
    )


def present_stopping_path(results: SummaryView) -> Presentation:
    """Plot MSE against the EM iteration limit, beside MSE against the ridge penalty."""
    ridge_methods = [
        method for method in results.config.methods if not (method.l1_ratio or method.folds)
    ]
    iteration_limits = {
        method.name: method.max_iterations
        for method in ridge_methods
        if method.estimator == "em" and method.max_iterations
    }
    direct_names = [
        method.name
        for method in ridge_methods
        if method.estimator == "direct"
        and not method.max_iterations
        and method.penalty_scale == "sum"
    ]
    if (
        len(set(iteration_limits.values())) < 3
        or not direct_names
        or results.factors
        or "mse" not in results.means
    ):
        return Presentation()
    groups = results.summaries["summary"].groupby(["method", *LAMBDAS], as_index=False)
    frame = results.means.drop(columns="mse_median", errors="ignore").merge(
        groups["mse_median"].median()
    )
    stopped = frame[frame["method"].isin(iteration_limits) & (frame[LAMBDAS] == 0).all(axis=1)]
    stopped = stopped.assign(x=stopped["method"].map(iteration_limits)).sort_values("x")
    ridge_path = frame[
        (frame["method"] == direct_names[0]) & (frame[LAMBDAS[0]] == frame[LAMBDAS[1]])
    ]
    ridge_path = ridge_path.assign(x=ridge_path[LAMBDAS[0]]).query("x > 0").sort_values("x")
    if stopped["mse"].isna().all() or ridge_path["mse"].isna().all():
        return Presentation()
    best_stopped, best_ridge = (rows.loc[rows["mse"].idxmin()] for rows in (stopped, ridge_path))
    finding = (
        "Unpenalised EM has its lowest mean error,"
        f" {format_estimate(best_stopped['mse'], best_stopped['mse_mcse'])}, after"
        f" {format_count(int(best_stopped['x']), 'iteration')}; after {stopped['x'].iloc[-1]:,} it"
        f" is {format_number(stopped['mse'].iloc[-1])}. The best ridge penalty, λ ="
        f" {format_level(best_ridge['x'])}, gives"
        f" {format_estimate(best_ridge['mse'], best_ridge['mse_mcse'])}."
    )
    caption = (
        "Stopping EM early, beside the ridge path; shrinkage weakens from left to right in both."
        " Bands reach two Monte Carlo standard errors."
    )
    draw = partial(_draw_stopping_path, stopped=stopped, ridge_path=ridge_path)
    return Presentation(
        figures=[Figure("stopping_path", caption, draw, "summary")], findings=[finding]
    )


def _draw_stopping_path(figure: Canvas, stopped: pd.DataFrame, ridge_path: pd.DataFrame) -> None:
    axes = create_panels(figure, 2, 2, height=2.7, sharey=True)
    values = pd.concat([stopped, ridge_path])[["mse", "mse_median"]]
    titles = ("EM from zeros, no penalty", "EM iterations"), ("Direct, converged", "ridge λ")
    for panel, frame, (title, label) in zip(axes, (stopped, ridge_path), titles, strict=True):
        handles = [
            panel.plot(frame["x"], frame[key], **get_series_style(i))[0]
            for i, key in enumerate(values)
        ]
        band = [frame["mse"] + multiplier * frame["mse_mcse"] for multiplier in (-2, 2)]
        band[0] = band[0].clip(lower=values.min(axis=None) / 2)
        panel.fill_between(frame["x"], *band, color=COLOURS[0], alpha=0.18, lw=0)
        set_log_scale(panel, "x", frame["x"].min(), frame["x"].max())
        set_log_scale(panel, "y", values.min(axis=None), values.max(axis=None))
        panel.set(title=title, xlabel=label)
        panel.grid(axis="y")
    axes[0].set_ylabel("parameter MSE")
    axes[1].invert_xaxis()
    add_legend(figure, handles, ["mean", "median"])


def present_spread_over_truths(results: SummaryView) -> Presentation:
    """Compare each printed cell of Tables 1 to 3 with its central 95% range over drawn truths."""
    if (
        results.drawn_truth_count < _MIN_TRUTHS
        or not results.has_paper_design
        or not match_interpretations(results.config)
    ):
        return Presentation()
    summary, records = results.summaries["summary"], []
    for table_number, measure in enumerate(PAPER_MEASURES, start=1):
        scale = 100 if measure.is_proportion else 1
        for interpretation, names in match_interpretations(results.config).items():
            for role, name in names.items():
                rows = summary[summary["method"] == name]
                for pair, values in rows.groupby(LAMBDAS)[measure.column]:
                    quantiles = values.quantile([0.025, 0.5, 0.975]) * scale
                    printed = get_printed_cell(table_number, role, pair)
                    records.append((table_number, role, interpretation, *pair, printed, *quantiles))
    keys = ["table", "method", "reading", *LAMBDAS]
    cells = pd.DataFrame(records, columns=[*keys, "printed", "low", "median", "high"])
    cells["inside"] = cells["printed"].between(cells["low"], cells["high"])
    inside_counts = (
        cells.groupby(keys[:3], sort=False)["inside"].sum().unstack(sort=False).reset_index()
    )
    caption = (
        "How many of a table's 25 printed cells lie within the middle 95% of"
        f" {results.drawn_truth_count} truths."
    )
    is_inside = cells.groupby(["table", "method", *LAMBDAS], sort=False)["inside"].any()
    outside_cells = [
        f"Table {table_number}, {role}, λ {format_level(occupancy)} / {format_level(detection)}"
        for table_number, role, occupancy, detection in is_inside.index[~is_inside]
    ]
    finding = (
        f"{is_inside.sum()} of the {len(is_inside)} printed cells lie within the middle 95% of"
        " truths under some reading."
    )
    if outside_cells:
        finding += f" Unexplained: {'; '.join(outside_cells)}."
    interpretation_counts = [
        f"{count} {interpretation}"
        for interpretation, count in cells.groupby("reading", sort=False)["inside"].sum().items()
    ]
    finding += f" By reading: {format_list(interpretation_counts)}."
    finding += " Each cell is judged alone, not a table as a whole."
    figure_caption = (
        "Printed cells against the median and middle 95% of the tables that drawn truths give."
    )
    table = tabulate_frame("spread_over_truths", caption, inside_counts, stub=2, data="summary")
    draw = partial(_draw_spread, cells=cells)
    return Presentation(
        [table], [Figure("spread_over_truths", figure_caption, draw, "summary")], [finding]
    )


def _draw_spread(figure: Canvas, cells: pd.DataFrame) -> None:
    axes = create_panels(figure, 6, 2, height=2.0, sharey="row")
    names = list(cells["reading"].unique())
    for panel, ((table_number, role), frame) in zip(
        axes, cells.groupby(["table", "method"], sort=False), strict=True
    ):
        positions = np.arange(25)
        for index, name in enumerate(names):
            rows = frame[frame["reading"] == name]
            x = positions + 0.36 * (index - (len(names) - 1) / 2)
            panel.vlines(
                x, rows["low"], rows["high"], colors=COLOURS[index], alpha=0.55, linewidth=2.4
            )
            panel.plot(x, rows["median"], "_", color=COLOURS[index])
        panel.plot(positions, rows["printed"], "o", color="black", ms=2.8)
        panel.set_xticks(
            positions[2::5], [format_level(value) for value in rows[LAMBDAS[0]].unique()]
        )
        panel.set(
            title=f"Table {table_number}, {role}",
            xlabel="λ occupancy (λ detection rises within each)",
        )
        panel.set_ylabel(PAPER_MEASURES[table_number - 1].heading * (role == "direct"))
        if table_number == 1:
            set_log_scale(panel, "y", frame["low"].min(), 1e3 * frame["high"].max())
    handles = [Patch(color=COLOURS[index], alpha=0.55) for index in range(len(names))]
    add_legend(
        figure, [*handles, Line2D([], [], marker="o", ls="", color="black")], [*names, "printed"]
    )
