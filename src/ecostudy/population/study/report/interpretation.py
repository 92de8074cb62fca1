"""Detect whether a study has the design of the slides, and under which interpretation."""

import pandas as pd

from ecostudy.engine.design.grid import expand_grid
from ecostudy.papers.ricker import CRITERIA, REPLICATE_COUNT
from ecostudy.population.model.linear import ricker
from ecostudy.population.study.config.settings import PAPER_MODELS, RickerConfig, RickerSetting
from ecostudy.report.frames import build_settings_frame
from ecostudy.report.presentation import AS_WRITTEN

_INTERPRETATIONS = {0: AS_WRITTEN, 1: "q − 1", 2: "q − 2"}


def match_interpretation(config: RickerConfig, summary: pd.DataFrame) -> str | None:
    """Return the interpretation if every model was run on exactly the slides' design, else None."""
    models, lost_rows = list(summary["model"].unique()), summary["lost_rows"].unique().tolist()
    if not (
        set(models) <= set(PAPER_MODELS)
        and lost_rows[0] in _INTERPRETATIONS
        and set(CRITERIA) <= set(config.criteria)
        and set(config.candidates) == set(ricker.NAMES)
        and config.discard == "positive"
        and config.replicates >= REPLICATE_COUNT
    ):
        return None
    expected = build_settings_frame(
        expand_grid(RickerSetting, [{"model": models, "lost_rows": lost_rows[:1]}])
    )
    actual = summary[list(expected)].drop_duplicates()
    if len(actual) != len(expected):
        return None
    as_text = [
        frame.map(lambda value: value if isinstance(value, str) else f"{value:.10g}")
        for frame in (actual, expected)
    ]
    is_same_grid = {*as_text[0].itertuples(index=False)} == {*as_text[1].itertuples(index=False)}
    return _INTERPRETATIONS[lost_rows[0]] if is_same_grid else None
