"""The figure of a census: the counts with their forecast, and growth against density."""

from textwrap import shorten

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ecostudy.population.census.result import Selection
from ecostudy.report.figures.style import COLOURS, GREY, add_legend, create_panels, set_log_scale
from ecostudy.typing import Array

_LOG_AXIS_RATIO = 20  # counts that span more than this factor get a log axis
_MAX_AXIS_EXPANSION = 4  # forecast limits extend the axis by at most this factor beyond the counts
_CURVE_POINT_COUNT = 200
_LINE_STYLES = ("--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def draw_census(figure: Figure, selection: Selection) -> None:
    """Draw the time-series panel and the growth panel on `figure`, with one legend."""
    series_axes, growth_axes = create_panels(figure, 2, 2, height=2.8)
    entries = _draw_series(series_axes, selection) | _draw_growth_curves(growth_axes, selection)
    add_legend(figure, list(entries.values()), list(entries))


def _needs_log_axis(counts: Array) -> bool:
    return bool(np.nanmax(counts) > _LOG_AXIS_RATIO * np.nanmin(counts))


def _draw_series(axes: Axes, selection: Selection) -> dict[str, Artist]:
    """Draw the counts, leave-one-out predictions and forecast. Return the legend entries."""
    census, forecast = selection.census, selection.forecast
    counts, predicted = census.counts, selection.chosen_model.leave_one_out
    years = np.r_[census.years[-1], forecast["year"]]
    median, lower, upper = (
        np.r_[counts[-1], forecast[key]] for key in ("median", "lower", "upper")
    )
    entries: dict[str, Artist] = {}
    (entries["observed"],) = axes.plot(census.years, counts, "o-", color="black", ms=3, lw=0.9)
    (entries["leave-one-out prediction"],) = axes.plot(
        predicted["year"], predicted["predicted_count"], "x", color=COLOURS[1]
    )
    entries["95% limits"] = axes.fill_between(
        years, lower, upper, color=COLOURS[0], alpha=0.25, lw=0
    )
    axes.plot(years, median, color=COLOURS[0])
    low = max(min(np.nanmin(counts), lower.min()), np.nanmin(counts) / _MAX_AXIS_EXPANSION)
    high = min(axes.get_ylim()[1], _MAX_AXIS_EXPANSION * np.nanmax(counts))
    if (threshold := selection.quasi_extinction_threshold) is not None:
        entries["quasi-extinction"] = axes.axhline(threshold, color=GREY, ls="--", lw=0.9)
        low, high = min(low, threshold), max(high, 1.05 * threshold)
    if _needs_log_axis(counts):
        set_log_scale(axes, "y", low, high)
        axes.set_ylim(low / 1.3, high * 1.3)
    else:
        axes.set_ylim(0, high)
    title = shorten(f"{selection.criterion}: {selection.chosen_model.candidate.name}", 55)
    axes.set(xlabel="year", ylabel="count", title=title)
    axes.locator_params("x", integer=True, nbins=6)
    return entries


def _draw_growth_curves(axes: Axes, selection: Selection) -> dict[str, Artist]:
    """Draw observed growth against N, with the fitted curves. Return the legend entries."""
    census, chosen_model = selection.census, selection.chosen_model
    start_sizes = np.exp(census.log_start_size)
    build_grid = np.geomspace if _needs_log_axis(start_sizes) else np.linspace
    sizes = build_grid(start_sizes.min(), start_sizes.max(), _CURVE_POINT_COUNT)
    axes.axhline(0, color=GREY, lw=0.7)
    axes.plot(start_sizes, census.growth, "o", color="black", ms=3, zorder=3)
    growth, lower, upper = chosen_model.fit.compute_mean_growth(np.log(sizes))
    entries: dict[str, Artist] = {}
    (entries["fit and forecast"],) = axes.plot(sizes, growth, color=COLOURS[0])
    if not chosen_model.is_density_term_nonsignificant:
        axes.fill_between(sizes, lower, upper, color=COLOURS[0], alpha=0.25, lw=0)
    other_models = [model for model in selection.best_nonlinear_models if model is not chosen_model]
    for model, colour, line_style in zip(other_models, COLOURS[2:], _LINE_STYLES, strict=False):
        growth = model.fit.compute_mean_growth(np.log(sizes)).estimate
        label = shorten(model.candidate.name, 40)
        (entries[label],) = axes.plot(sizes, growth, color=colour, ls=line_style, lw=1.1)
    if _needs_log_axis(start_sizes):
        set_log_scale(axes, "x", start_sizes.min(), start_sizes.max())
    harvest, conditions = census.harvest, []
    if chosen_model.covariates:
        conditions.append("in an average year")
    if chosen_model.candidate.is_delayed and census.delay:
        conditions.append("at a steady count")
    is_after_removals = harvest is not None and harvest.is_after_count
    axes.set(
        xlabel="count in year t, less removals" if is_after_removals else "count in year t",
        ylabel="growth without removals" if harvest else "growth, ln(N[t+1] / N[t])",
        title=f"Fit {', '.join(conditions)}" if conditions else "Fitted growth",
    )
    return entries
