"""Heat maps over the λ grid, and box plots of parameter error."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from ecostudy.engine.results.montecarlo import BOXPLOT_PROBABILITIES
from ecostudy.occupancy.study.report.summary_view import LAMBDAS, SummaryView
from ecostudy.occupancy.study.summary.pooling import label_drawn_truths
from ecostudy.report.figures.plots import BOX_NOTE, draw_box_plots, draw_heat_maps
from ecostudy.report.formatting import format_identifier, format_level
from ecostudy.report.presentation import Figure

_MAX_PANELS, _MAX_LABELLED_FACTORS = 12, 3
_QUANTILES = [f"mse_{name}" for name in BOXPLOT_PROBABILITIES]


def _limit_panels(groups: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], str]:
    """Return at most `_MAX_PANELS` of `groups`, and a caption note if any were dropped."""
    if len(groups) <= _MAX_PANELS:
        return groups, ""
    note = f" The first {_MAX_PANELS} of {len(groups):,} panels."
    return dict(list(groups.items())[:_MAX_PANELS]), note


def _group_by_title(
    results: SummaryView, frame: pd.DataFrame, titles: list[str]
) -> dict[str, pd.DataFrame]:
    """Split `frame` into panels, keyed by each row's entry in `titles` and its design label."""
    pairs = zip(titles, results.format_design_labels(frame), strict=True)
    keys = pd.Series(["\n".join(filter(None, pair)) for pair in pairs], index=frame.index)
    return dict(list(frame.groupby(keys, sort=False)))


def build_heat_maps(results: SummaryView) -> Iterator[Figure]:
    """Yield a figure of heat maps over the λ grid for each ranking measure."""
    frame = results.means[
        results.means["method"].isin([method.name for method in results.grid_methods])
    ]
    if len(frame[LAMBDAS].drop_duplicates()) < 2:
        return
    groups, note = _limit_panels(_group_by_title(results, frame, list(frame["method"])))
    for measure in results.ranking_measures:
        scale = 100 if measure.is_proportion else 1
        grids = {
            title: scale * rows.pivot(index=LAMBDAS[0], columns=LAMBDAS[1], values=measure.column)
            for title, rows in groups.items()
        }
        labels = ("λ detection", "λ occupancy", measure.heading)
        yield Figure(
            f"heat_map_{measure.column}",
            f"Mean {measure.label} over the λ grid.{note}",
            partial(
                draw_heat_maps,
                grids=grids,
                labels=labels,
                allow_log_scale=not measure.is_proportion,
            ),
            results.get_summary_name("summary"),
        )


def _abbreviate_designs(designs: pd.DataFrame) -> list[str]:
    """Label each row by its levels or, with many factors, by its differences from the first row."""
    rows = [list(map(format_level, row)) for row in designs.to_numpy(dtype=object)]
    if designs.shape[1] <= _MAX_LABELLED_FACTORS:
        return [" / ".join(row) for row in rows]
    changes = (zip(designs, row, rows[0], strict=True) for row in rows)
    return [
        ", ".join(
            f"{format_identifier(factor)} {value}"
            for factor, value, base_value in row
            if value != base_value
        )
        or "the base design"
        for row in changes
    ]


def build_error_box_plot(results: SummaryView, arms: list[str]) -> Figure:
    """Build box plots of parameter MSE over the λ grid or, without one, of `arms` by design."""
    frame, population = results.means, "training sets"
    if results.drawn_truth_count > 1:
        keys = [*results.factors, "method", *LAMBDAS]
        groups = label_drawn_truths(results.summaries["summary"]).groupby(
            keys, sort=False, dropna=False
        )["mse"]
        quantiles = {
            f"mse_{name}": groups.quantile(p).to_numpy()
            for name, p in BOXPLOT_PROBABILITIES.items()
        }
        frame, population = (
            frame.assign(**quantiles),
            "truths, each averaged over its training sets",
        )
    frame = frame.dropna(subset="mse")
    names = [method.name for method in results.grid_methods]
    if len(names) == len(results.config.methods) and len(results.config.arms) > len(names):
        titles = [f"λ occupancy {format_level(value)}" for value in frame[LAMBDAS[0]]]
        panels, note = _limit_panels(_group_by_title(results, frame, titles))
        x, series, label = LAMBDAS[1], "method", "λ detection"
    else:
        frame = frame[frame["arm"].isin(arms)]
        frame = frame.assign(design=_abbreviate_designs(frame[results.factors]))
        x, series = "design" if results.factors else "arm", "arm"
        label = (
            " / ".join(map(format_identifier, results.factors))
            if len(results.factors) <= _MAX_LABELLED_FACTORS
            else ""
        )
        designs, note = frame["design"].unique(), ""
        if len(designs) > 30:
            note = f" The first 30 of {len(designs):,} designs."
        if len(results.factors) > _MAX_LABELLED_FACTORS:
            note += f" The base design has {results.format_design_labels(frame)[0]}."
        panels = {"": frame[frame["design"].isin(designs[:30])]}
    draw = partial(
        draw_box_plots,
        groups=panels,
        x=x,
        series=series,
        quantiles=_QUANTILES,
        labels=(label, "parameter MSE"),
        mean="mse",
    )
    return Figure(
        "parameter_error",
        f"Parameter error over {population}. {BOX_NOTE} Diamonds are means.{note}",
        draw,
        "summary",
    )
