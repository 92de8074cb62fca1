"""The figure of the paper's main claim: EM's parameter error against direct maximisation's."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from ecostudy.occupancy.study.paper_protocol import ROLES
from ecostudy.occupancy.study.report.summary_view import LAMBDAS, SummaryView
from ecostudy.papers.occupancy import get_printed_cell
from ecostudy.report.figures.style import COLOURS, GREY, create_panels, set_log_scale
from ecostudy.report.presentation import Figure
from ecostudy.typing import Array

_PRINTED = "Printed in the paper"


def build_main_figure(results: SummaryView) -> Figure:
    """Plot EM's MSE against direct's, for the printed table and for each interpretation."""
    means = results.means.pivot(index=LAMBDAS, columns="method", values="mse")
    errors = {
        _PRINTED: np.array(
            [[get_printed_cell(1, role, pair) for role in ROLES] for pair in means.index]
        )
    }
    for interpretation, names in results.interpretations.items():
        errors[f"This run, {interpretation}"] = means[[names[role] for role in ROLES]].to_numpy()
    caption = (
        "Mean squared error of the coefficients: EM against direct maximisation. Each panel has"
        f" a point for each of the {len(means)} penalties of the paper's Table 1, and scales of its"
        " own. On the line the methods tie; the claim puts the points below it."
    )
    return Figure(
        "em_against_direct", caption, partial(_draw_error_scatter, errors=errors), "summary"
    )


def _draw_error_scatter(figure: Canvas, errors: dict[str, Array]) -> None:
    """Draw a log-log panel for each title in `errors`, whose arrays have shape (λ pairs, 2)."""
    axes = create_panels(figure, len(errors), len(errors))
    figure.set_figheight(2.7)
    for panel, (title, pairs) in zip(axes, errors.items(), strict=True):
        low, high = np.nanmin(pairs), np.nanmax(pairs)
        margin = max(1.4, np.sqrt(6 * low / high))  # a narrow range makes tick labels overlap
        limits = low / margin, high * margin
        panel.plot(limits, limits, color=GREY, linewidth=0.8)
        panel.plot(*pairs.T, "o", color="black" if title == _PRINTED else COLOURS[0], alpha=0.6)
        for axis_name in "xy":
            set_log_scale(panel, axis_name, *limits)
        panel.set(title=title, xlabel="error of direct maximisation", xlim=limits, ylim=limits)
        annotate = partial(panel.text, color=GREY, transform=panel.transAxes, in_layout=False)
        annotate(0.04, 0.97, "direct is better", va="top")
        annotate(0.98, 0.02, "EM is better", ha="right", va="bottom")
    axes[0].set_ylabel("error of EM")
