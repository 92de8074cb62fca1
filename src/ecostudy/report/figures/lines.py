"""Line plots of performance measures against one factor, with Monte Carlo error bands."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ecostudy.report.figures.style import (
    GREY,
    add_legend,
    create_panels,
    get_series_style,
    set_log_scale,
)
from ecostudy.report.formatting import format_identifier, format_level
from ecostudy.report.measures import Quantity, View

MAX_LINES = 16


class _FactorAxis:
    """The x positions and tick labels of a factor's levels.

    Numeric levels are placed at their values, unless other factors are linked to the factor.
    Otherwise the levels are evenly spaced.
    """

    def __init__(self, frame: pd.DataFrame, view: View) -> None:
        levels = frame.drop_duplicates(view.factor)
        self.is_numeric = (
            levels[view.factor].dtype.kind in "if" and levels[view.factor].notna().all()
        )
        if self.is_numeric:
            levels = levels.sort_values(view.factor)
        self.is_to_scale = self.is_numeric and not view.linked
        self.positions = (
            levels[view.factor].to_numpy() if self.is_to_scale else np.arange(len(levels))
        )
        self.position_by_level = dict(
            zip(map(format_level, levels[view.factor]), self.positions, strict=True)
        )
        rows = levels[[view.factor, *view.linked]].itertuples(index=False)
        self.tick_labels = ["\n".join(map(format_level, row)) for row in rows]
        self.view = view

    def format_axis(self, panel: Axes) -> None:
        """Set the scale, ticks and label of the x axis of `panel`."""
        if self.is_to_scale and self.positions[-1] >= 10 * self.positions[0] > 0:
            set_log_scale(panel, "x", self.positions[0], self.positions[-1])
        if not self.is_numeric and len("".join(self.tick_labels)) > 22:
            panel.set_xticks(self.positions, self.tick_labels, rotation=30, ha="right")
        elif len(self.positions) <= 6 or not self.is_to_scale:
            panel.set_xticks(self.positions, self.tick_labels)
        if not self.is_numeric:
            panel.set_xlim(-0.5, len(self.positions) - 0.5)
        panel.set_xlabel(self.view.name)


def draw_lines(
    figure: Figure,
    frame: pd.DataFrame,
    view: View,
    series: str,
    measures: Sequence[Quantity],
    is_difference: bool = False,
    series_order: Sequence[str] = (),
) -> None:
    """Draw a panel for each measure and facet, with a line for each level of `series`.

    `is_difference` adds a reference line at zero. The series "A − B" takes the colour that A has in
    `series_order`. At most `MAX_LINES` series are drawn.
    """
    facets = [("", frame)]
    if view.facet:
        groups = frame.groupby(view.facet, sort=False, dropna=False)
        facets = [
            (f"{format_identifier(view.facet)} {format_level(value)}", rows)
            for value, rows in groups
        ]
    names = list(frame[series].unique())[:MAX_LINES]
    base_names = [name.split(" − ")[0] for name in names]
    has_base_styles = len(set(base_names) & set(series_order)) == len(names)
    styles = {
        name: get_series_style(series_order.index(base_names[index]) if has_base_styles else index)
        for index, name in enumerate(names)
    }
    column_count = len(facets) if view.facet else 2 if len(measures) == 4 else 3
    axes = create_panels(figure, len(measures) * len(facets), column_count, height=1.8)
    axis = _FactorAxis(frame, view)
    for row, measure in enumerate(measures):
        row_axes = axes[row * len(facets) : (row + 1) * len(facets)]
        for panel, (title, rows) in zip(row_axes, facets, strict=True):
            if measure.is_proportion and panel is not row_axes[0]:
                panel.sharey(row_axes[0])
            _draw_panel(panel, rows, axis, series, measure, styles, is_difference)
            panel.set_title(title)
        row_axes[0].set_ylabel(fill(measure.heading, 24))
    add_legend(figure, [Line2D([], [], **style) for style in styles.values()], names)


def _draw_panel(
    panel: Axes,
    rows: pd.DataFrame,
    axis: _FactorAxis,
    series: str,
    measure: Quantity,
    styles: dict[str, dict[str, Any]],
    is_difference: bool,
) -> None:
    """Draw `measure` ± 2 standard errors: bands on a numeric axis, and error bars otherwise."""
    low, high = rows[measure.column].min(), rows[measure.column].max()
    if np.isnan(low):
        panel.text(0.5, 0.5, "does not apply", ha="center", color=GREY, transform=panel.transAxes)
    has_zero_line = is_difference or measure.column.endswith("bias")
    is_log_scale = not has_zero_line and not measure.is_proportion and high > 20 * low > 0
    for index, (name, style) in enumerate(styles.items()):
        line = rows[rows[series] == name]
        x = np.array(
            [axis.position_by_level[format_level(value)] for value in line[axis.view.factor]]
        )
        values = line[[measure.column, f"{measure.column}_mcse"]].to_numpy()[x.argsort()]
        x, (y, mcse) = np.sort(x), values.T * (100 if measure.is_proportion else 1)
        if axis.is_numeric:
            panel.plot(x, y, **style, markevery=-(-len(x) // 15) or 1)
            bottom = np.maximum(y - 2 * mcse, low / 3) if is_log_scale else y - 2 * mcse
            panel.fill_between(x, bottom, y + 2 * mcse, color=style["color"], alpha=0.18, lw=0)
        else:
            panel.errorbar(
                x + 0.6 * ((index + 0.5) / len(styles) - 0.5), y, 2 * mcse, ls="", **style
            )
    if has_zero_line:
        panel.axhline(0, color=GREY, linewidth=0.7)
    if is_log_scale:
        set_log_scale(panel, "y", low, high)
    axis.format_axis(panel)
    panel.grid(axis="y")
