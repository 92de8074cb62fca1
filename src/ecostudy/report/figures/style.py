"""The matplotlib style and layout helpers that all figures share."""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ecostudy.filesystem.atomic import write_atomically
from ecostudy.report.figures.fonts import find_missing_characters, load_fallback_fonts

# The Okabe–Ito colour-blind-safe palette, with olive replacing black, which would hide a box's
# median. Markers duplicate the encoding for greyscale printing.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999933", "#999999")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#666666"
WIDTH = 7.2  # inches: two journal columns
_DPI = 170
_MAX_LISTED_CHARACTERS = 10
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "savefig.dpi": _DPI,
    "text.parse_math": False,  # a $ in a label is literal
}


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of series `index`, as matplotlib keyword arguments."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def create_panels(
    figure: Figure, panel_count: int, max_columns: int, height: float = 2.3, **subplot_options: Any
) -> list[Axes]:
    """Size `figure` and create `panel_count` axes, in at most `max_columns` columns.

    `height` is that of a row, in inches. `subplot_options` go to `Figure.subplots`.
    """
    column_count = min(panel_count, max_columns)
    row_count = -(-panel_count // column_count)
    figure.set_size_inches(WIDTH if column_count > 1 else 5.0, 0.5 + max(height * row_count, 2.6))
    axes = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for unused in axes[panel_count:]:
        unused.remove()
    return axes[:panel_count]


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Add a legend above the panels, with as many columns as fit the width of `figure`."""
    max_characters = int(figure.get_figwidth() * 14)  # characters
    widths = [len(label) + 8 for label in labels]
    column_count = (
        len(labels) if sum(widths) <= max_characters else max(1, max_characters // max(widths))
    )
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), column_count))


def set_log_scale(axes: Axes, axis_name: str, low: float, high: float) -> None:
    """Give axis "x" or "y" a log scale with decimal tick labels, for the range `low` to `high`."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = {"x": axes.xaxis, "y": axes.yaxis}[axis_name]
    if high < 1000 * low:
        steps = (1, 3) if high > 50 * low else (1, 2, 5) if high > 5 * low else tuple(range(1, 10))
        axis.set_major_locator(LogLocator(subs=steps, numticks=99))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axis.set_minor_locator(mpl.ticker.NullLocator())


def save_figure(draw: Callable[[Figure], None], stem: Path) -> list[Path]:
    """Call `draw` on a new figure, write `stem`.png and `stem`.pdf, and return their paths.

    Characters that the default font lacks use an installed font, or else a warning is logged.
    """
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in ("png", "pdf")]
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")  # reported below
        figure = _build_figure(draw)
        if characters := find_missing_characters(figure):
            families, missing = load_fallback_fonts(characters)
            mpl.rcParams["font.family"] = [*mpl.rcParams["font.family"], *families]
            figure = _build_figure(draw)
            if missing:
                logging.getLogger("ecostudy").warning(
                    "ecostudy: figure %s shows boxes for %s, which no installed font has;"
                    " install one, such as Noto Sans for that script, and run again",
                    stem.name,
                    " ".join(sorted(missing)[:_MAX_LISTED_CHARACTERS]),
                )
        for path, metadata in zip(paths, ({"Software": None}, {"CreationDate": None}), strict=True):
            with write_atomically(path) as temporary:
                figure.savefig(temporary, format=path.suffix[1:], metadata=metadata)
    return paths


def _build_figure(draw: Callable[[Figure], None]) -> Figure:
    """Call `draw` on a new figure, and freeze its constrained layout."""
    figure = Figure(layout="constrained", dpi=_DPI)
    draw(figure)
    # With a layout engine still set, `savefig` would draw each format twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    return figure
