"""Box plots and heat maps from summaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ecostudy.report.figures.style import COLOURS, WIDTH, add_legend, create_panels, set_log_scale
from ecostudy.report.formatting import format_level, format_number

BOX_NOTE = "Boxes show the median and quartiles; whiskers reach the 5th and 95th percentiles."


def draw_box_plots(
    figure: Figure,
    groups: dict[str, pd.DataFrame],
    *,
    x: str,
    series: str,
    quantiles: Sequence[str],
    labels: tuple[str, str],
    mean: str | None = None,
) -> None:
    """Draw a panel of box plots for each of `groups`, with one box per row.

    `quantiles` names the five columns from the lower whisker to the upper. The column `x` gives the
    position, `series` the colour, and `mean` an optional marker. `labels` are for the x and y axes.
    """
    all_rows = pd.concat(groups.values())
    names = list(all_rows[series].unique())
    is_crowded = all_rows[x].nunique() * len(names) > 12
    plotted_values = all_rows[[*quantiles, *filter(None, [mean])]].to_numpy()
    plotted_values = plotted_values[(plotted_values > 0) & np.isfinite(plotted_values)]
    # Infinite quantiles are clipped above the axis.
    upper_limit = 10 * plotted_values.max(initial=1.0)
    axes = create_panels(figure, len(groups), 2 if is_crowded else 4, sharey=True)
    if len(groups) == 1 and is_crowded:
        figure.set_size_inches(WIDTH, 3.8)
    for panel, (title, frame) in zip(axes, groups.items(), strict=True):
        row_levels = frame[x].map(format_level)
        ticks = list(row_levels.unique())
        width = 0.8 / (1 if x == series else len(names))
        series_indices = np.array([names.index(name) for name in frame[series]])
        positions = np.array([ticks.index(row_level) for row_level in row_levels], dtype=float)
        positions += 0 if x == series else (series_indices - (len(names) - 1) / 2) * width
        low, lower_quartile, median, upper_quartile, high = np.minimum(
            frame[list(quantiles)].to_numpy().T, upper_limit
        )
        colours = [COLOURS[index % len(COLOURS)] for index in series_indices]
        panel.vlines(positions, low, high, colors="black", linewidth=0.7, zorder=1)
        panel.bar(
            positions,
            upper_quartile - lower_quartile,
            0.85 * width,
            lower_quartile,
            color=colours,
            edgecolor="black",
            lw=0.5,
        )
        panel.hlines(
            median,
            positions - 0.42 * width,
            positions + 0.42 * width,
            colors="black",
            linewidth=1.3,
        )
        if mean:
            panel.plot(positions, frame[mean], "D", ms=2.8, mfc="white", mec="black", mew=0.6)
        tick_options: dict[str, Any] = (
            {"rotation": 40, "ha": "right"} if sum(map(len, ticks)) > 16 + 24 * is_crowded else {}
        )
        panel.set_xticks(range(len(ticks)), ticks, **tick_options)
        panel.set(title=title, xlabel=labels[0])
        panel.grid(axis="y")
        if plotted_values.size:
            set_log_scale(panel, "y", plotted_values.min(), plotted_values.max())
            panel.set_ylim(plotted_values.min() / 1.3, plotted_values.max() * 1.3)
    figure.supylabel(labels[1], fontsize="medium")
    if x != series:
        patches = [Patch(color=COLOURS[index % len(COLOURS)]) for index in range(len(names))]
        add_legend(figure, patches, names)


def draw_heat_maps(
    figure: Figure,
    grids: dict[str, pd.DataFrame],
    labels: tuple[str, str, str],
    *,
    allow_log_scale: bool,
) -> None:
    """Draw a heat map for each of `grids`, with a shared colour scale.

    `labels` are for the x axis, the y axis and the colour bar. With `allow_log_scale`, the scale is
    logarithmic if the values are positive and span more than a factor of 10.
    """
    values = np.concatenate([grid.to_numpy().ravel() for grid in grids.values()])
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.ones(1)
    is_log_scale = allow_log_scale and values.max() > 10 * values.min() > 0
    norm = (LogNorm if is_log_scale else Normalize)(values.min(), values.max())
    axes = create_panels(figure, len(grids), 2, height=2.4)
    for panel, (title, grid) in zip(axes, grids.items(), strict=True):
        image = panel.imshow(grid.to_numpy(), cmap="cividis", norm=norm, aspect="auto")
        for axis, levels in ((panel.xaxis, grid.columns), (panel.yaxis, grid.index)):
            tick_step = -(-len(levels) // 7)
            axis.set_ticks(
                range(0, len(levels), tick_step), [f"{value:.3g}" for value in levels[::tick_step]]
            )
        if max(grid.shape) <= 7:
            for (row, column), value in np.ndenumerate(grid.to_numpy()):
                text_colour = "white" if np.isfinite(value) and norm(value) < 0.55 else "black"
                text = panel.text(
                    column, row, format_number(value), ha="center", va="center", color=text_colour
                )
                text.set(size=7.5, in_layout=False)
        panel.set(title=title, xlabel=labels[0], ylabel=labels[1])
        panel.spines[:].set_visible(False)
    colour_bar = figure.colorbar(image, ax=axes, label=labels[2], shrink=0.8, format="%g")
    colour_bar.minorticks_off()
