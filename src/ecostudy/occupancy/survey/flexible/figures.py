"""The figures of a flexible fit: partial dependence, and importance."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.survey.flexible.result import FlexibleOccupancyFit
from ecostudy.occupancy.survey.report.figures import draw_effect, paginate_effects
from ecostudy.report.presentation import Figure
lazy from ecostudy.report.figures.style import COLOURS, GREY, create_panels

_MAX_BARS = 30  # per submodel


def build_figures(fit: FlexibleOccupancyFit) -> list[Figure]:
    effects = list(fit.importance[["part", "covariate"]].itertuples(index=False, name=None))
    return [
        *paginate_effects("partial_dependence", partial(_draw_dependence, fit=fit), effects),
        Figure("importance", "", partial(_draw_importance, table=fit.importance)),
    ]


def _draw_dependence(
    figure: Any, fit: FlexibleOccupancyFit, effects: list[tuple[str, str]]
) -> None:
    curves = fit.partial_dependence.groupby(["part", "covariate"])
    axes = create_panels(figure, len(effects), 2 if len(effects) == 4 else 3)
    for panel, (submodel, name) in zip(axes, effects, strict=True):
        curve = curves.get_group((submodel, name)).infer_objects()
        draw_effect(panel, fit, submodel, name, curve.assign(lower=np.nan, upper=np.nan))
    title = f"Partial dependence ({fit.selected_model}): averaged over the other covariates."
    figure.suptitle(title, fontsize="medium")


def _draw_importance(figure: Any, table: pd.DataFrame) -> None:
    groups = [(submodel, rows[:_MAX_BARS]) for submodel, rows in table.groupby("part", sort=False)]
    max_bar_count = max(len(rows) for _, rows in groups)
    axes = create_panels(figure, len(groups), 2, 0.8 + 0.2 * max_bar_count, sharex=True)
    for panel, (submodel, rows) in zip(axes, groups, strict=True):
        positions, colour = range(len(rows)), COLOURS[SUBMODELS.index(submodel)]
        panel.barh(positions, rows["importance"], height=0.5, color=colour)
        panel.axvline(0, color=GREY, lw=0.8)
        panel.set_yticks(positions, rows["covariate"])
        panel.set(
            title=submodel,
            xlabel="held-out log score lost a site",
            ylim=(max_bar_count - 0.5, -0.5),
        )
        panel.grid(axis="x")
    figure.suptitle("The cost of shuffling each covariate.", fontsize="medium")
