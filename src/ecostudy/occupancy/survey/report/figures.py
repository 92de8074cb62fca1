"""The figures of an analysis: each covariate's effect, and the cross-validation curve."""

from collections.abc import Callable
from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.survey.formula.design import Design
from ecostudy.occupancy.survey.inference.predictions import PredictionMixin
from ecostudy.report.formatting import format_level
from ecostudy.report.presentation import Figure
from ecostudy.typing import Array
lazy from ecostudy.report.figures.style import COLOURS, create_panels, set_log_scale

_MAX_EFFECTS = 24  # in one figure
_MAX_TITLE_COVARIATES = 12  # whose fixed values a panel's title lists
_MAX_RUG_MARKS = 500  # more would overlap, and enlarge the file


def build_effect_figures(model: PredictionMixin, title: str, submodels: list[str]) -> list[Figure]:
    """Build a panel for each covariate of `submodels`, with the others at typical values."""
    effects = [(submodel, name) for submodel in submodels for name in model.designs[submodel].data]
    return paginate_effects("effects", partial(_draw_effects, model=model, title=title), effects)


def paginate_effects(
    name: str, draw: Callable[..., None], effects: list[tuple[str, str]]
) -> list[Figure]:
    """Split (submodel, covariate) pairs among figures. `draw` takes a figure and `effects`."""
    return [
        Figure(
            f"{name}_{page}" if page > 1 else name,
            "",
            partial(draw, effects=effects[batch]),
        )
        for page, batch in enumerate(split_batches(len(effects), _MAX_EFFECTS), start=1)
    ]


def predict_effect(model: PredictionMixin, submodel: str, name: str) -> pd.DataFrame:
    """Predict along covariate `name`, with the others at their medians or modes."""
    design = model.designs[submodel]
    values = design.data[name]
    if has_levels(design, name):
        grid = np.array(values.drop_duplicates().sort_values())
    else:
        grid = np.linspace(values.min(), values.max(), 100)
    rows = pd.DataFrame({**_compute_typical_values(design), name: grid})
    return model.predict_probabilities(rows, submodel, model.survey.source).assign(value=grid)


def has_levels(design: Design, name: str) -> bool:
    """Whether covariate `name` is discrete: a factor, or a number with at most two values."""
    return design.is_factor(name) or design.data[name].nunique() <= 2


def _compute_typical_values(design: Design) -> dict[str, Any]:
    return {
        name: values.mode().iloc[0] if has_levels(design, name) else values.median()
        for name, values in design.data.items()
    }


def _describe_fixed_covariates(model: PredictionMixin, submodel: str, varied_name: str) -> str:
    """Describe the typical values at which the covariates other than `varied_name` are fixed."""
    design, texts = model.designs[submodel], []
    for name, value in _compute_typical_values(design).items():
        if name in model.survey.date_covariates:
            value = design.origin + np.timedelta64(round(value), "D")
        elif isinstance(value, float) and not has_levels(design, name):
            value = float(f"{value:.4g}") if abs(value) < 1000 else round(value)
        if name != varied_name:
            texts.append(f"{name}\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{format_level(value)}")
    if len(texts) > _MAX_TITLE_COVARIATES:
        texts[_MAX_TITLE_COVARIATES:] = ["the others at their medians or commonest levels"]
    return f"at {', '.join(texts)}" if texts else ""


def _draw_effects(
    figure: Any, model: PredictionMixin, title: str, effects: list[tuple[str, str]]
) -> None:
    column_count = min(len(effects), 2 if len(effects) == 4 else 3)
    width = 110 // max(column_count, 2)
    panel_titles = [fill(_describe_fixed_covariates(model, *effect), width) for effect in effects]
    height = 2.4 + 0.12 * max(text.count("\n") for text in panel_titles)
    axes = create_panels(figure, len(effects), column_count, height)
    for panel, (submodel, name), panel_title in zip(axes, effects, panel_titles, strict=True):
        draw_effect(panel, model, submodel, name, predict_effect(model, submodel, name))
        panel.set_title(panel_title, fontsize="small", loc="left")
    figure.suptitle(fill(title, int(15 * figure.get_figwidth())), fontsize="medium")


def draw_effect(
    panel: Any, model: PredictionMixin, submodel: str, name: str, effect: pd.DataFrame
) -> None:
    """Draw `effect`, which has the columns value, probability, lower and upper."""
    design, colour = model.designs[submodel], COLOURS[SUBMODELS.index(submodel)]
    x, y, lower, upper = (effect[key] for key in ("value", "probability", "lower", "upper"))
    if has_levels(design, name):
        panel.vlines(range(len(x)), lower, upper, colors=colour)
        panel.plot(range(len(x)), y, "o", color=colour)
        panel.set_xticks(range(len(x)), map(format_level, x), rotation=90 * (len(x) > 5))
        panel.set_xlim(-0.5, len(x) - 0.5)
    else:
        panel.fill_between(x, lower, upper, color=colour, alpha=0.2, lw=0)
        panel.plot(x, y, color=colour)
        _draw_rug(panel, design.data[name].to_numpy())
    label = f"{name}, days from {design.origin}" if name in model.survey.date_covariates else name
    panel.set(xlabel=label, ylabel=f"{submodel} probability", ylim=(-0.06, 1.02))
    panel.grid(axis="y")


def _draw_rug(panel: Any, values: Array) -> None:
    """Draw a rug plot of `values`, or of their quantiles if there are many."""
    if len(values) > _MAX_RUG_MARKS:
        values = np.quantile(values, np.linspace(0, 1, _MAX_RUG_MARKS), method="nearest")
    transform = panel.get_xaxis_transform()
    panel.vlines(values, 0, 0.035, transform=transform, colors="black", alpha=0.35, lw=0.6)


def build_cross_validation_figure(
    scores: pd.DataFrame, selected_lambdas: dict[str, float]
) -> Figure:
    """Build the figure of `scores`, which has each pair of λ and its held-out log-likelihood."""
    return Figure(
        "cross_validation",
        "",
        partial(_draw_scores, scores=scores, selected_lambdas=selected_lambdas),
    )


def _draw_scores(figure: Any, scores: pd.DataFrame, selected_lambdas: dict[str, float]) -> None:
    tuned_submodels = [
        submodel for submodel in SUBMODELS if scores[f"lambda_{submodel}"].nunique() > 1
    ]
    for panel, submodel in zip(
        create_panels(figure, len(tuned_submodels), 2, sharey=True), tuned_submodels, strict=True
    ):
        other = SUBMODELS[1 - SUBMODELS.index(submodel)]
        curve = scores[scores[f"lambda_{other}"] == selected_lambdas[other]]
        x, y = curve[f"lambda_{submodel}"], curve["held_out_log_likelihood"]
        colour, is_selected = COLOURS[SUBMODELS.index(submodel)], x == selected_lambdas[submodel]
        panel.plot(x, y, "o-", color=colour)
        panel.plot(x[is_selected], y[is_selected], "o", ms=9, mfc="none", mec="black")
        set_log_scale(panel, "x", x.min(), x.max())
        panel.set(xlabel=f"λ for {submodel}", ylabel="held-out log-likelihood")
        panel.set_title(
            f"at λ = {format_level(selected_lambdas[other])} for {other}",
            fontsize="small",
            loc="left",
        )
        panel.grid(axis="y")
    figure.suptitle("Cross-validation. Higher is better, and the choice is ringed.", size="medium")
