"""Average over truths. A numbered truth is a random draw, and a named one is part of the design."""

from collections.abc import Sequence

import pandas as pd

from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.report.frames import pool_clustered_rows

FACTORS = list(OccupancySetting.model_fields)


def list_drawn_truths(frame: pd.DataFrame) -> list[str]:
    """List the distinct numbered truths of `frame`, as strings."""
    return [level for level in map(str, frame["truth"].unique()) if level.isdigit()]


def label_drawn_truths(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy `truth` to the column `draw`; if several truths are numbered, relabel them "drawn"."""
    if "draw" in frame:
        return frame
    truth, drawn = frame["truth"].astype(str), list_drawn_truths(frame)
    return frame.assign(draw=truth, truth=truth.mask(truth.isin(drawn) & (len(drawn) > 1), "drawn"))


def pool_over_truths(
    frame: pd.DataFrame, by: Sequence[str], measures: Sequence[str], counts: Sequence[str] = ()
) -> pd.DataFrame:
    """Average `measures` and sum `counts` within the groups `by`, with designs weighted equally.

    Monte Carlo errors come from the variation between drawn truths; see `pool_clustered_rows`.
    """
    return pool_clustered_rows(
        label_drawn_truths(frame),
        by,
        measures,
        counts,
        draw_factor="draw",
        design_factors=FACTORS,
        failures=("failed", "no_detections"),
    )
