"""Compute the summary tables in two stages: each block of rows, then their combination."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.engine.results.montecarlo import merge_by_setting
from ecostudy.engine.results.store import Rows
from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.occupancy.study.config.settings import Arm, OccupancyConfig
from ecostudy.occupancy.study.paper_protocol import summarise_protocol
from ecostudy.occupancy.study.summary.accumulators import (
    COUNT_COLUMNS,
    PAIR_COUNT_COLUMNS,
    ArmPairs,
    OccupancyAccumulator,
    SettingSummary,
    accumulate_rows,
    summarise_accumulator,
)
from ecostudy.occupancy.study.summary.pooling import FACTORS, list_drawn_truths, pool_over_truths
from ecostudy.report.frames import build_labelled_frame, build_settings_frame
from ecostudy.typing import Array


class OccupancyBlockState(NamedTuple):
    """The partial summary of one block of rows."""

    summaries: list[SettingSummary]  # of the settings that lie entirely in this block
    accumulators: list[OccupancyAccumulator]  # of a setting that spans several blocks
    protocol: dict[str, pd.DataFrame]


def summarise_block(config: OccupancyConfig, rows: Rows) -> OccupancyBlockState:
    """Summarise the complete settings of one block, and accumulate the incomplete ones."""
    pairs, results_by_index = ArmPairs.from_config(config), {}
    for setting_index in rows.get_read_order():
        accumulator = accumulate_rows(config, rows, setting_index, pairs)
        # A complete setting is summarised here: its columns are far smaller than its accumulator.
        is_complete = rows.replicate_count == config.replicates
        results_by_index[setting_index] = (
            summarise_accumulator(config, accumulator) if is_complete else accumulator
        )
    results = [results_by_index[setting_index] for setting_index in sorted(results_by_index)]
    return OccupancyBlockState(
        summaries=[result for result in results if isinstance(result, SettingSummary)],
        accumulators=[result for result in results if isinstance(result, OccupancyAccumulator)],
        protocol=summarise_protocol(config, rows) if rows.span.start == 0 else {},
    )


def combine_blocks(
    config: OccupancyConfig, grid: list[OccupancySetting], states: Iterable[OccupancyBlockState]
) -> dict[str, pd.DataFrame]:
    """Merge the blocks' `states` into the summary tables, by name."""
    settings = build_settings_frame(grid)
    arms = pd.DataFrame(config.arms)
    pairs = ArmPairs.from_config(config)
    arms = arms.astype(dict.fromkeys(Arm._fields[1:], float))
    setting_summaries: list[SettingSummary] = []
    protocol: dict[str, pd.DataFrame] = {}

    def iterate_accumulators() -> Iterator[OccupancyAccumulator]:
        """Yield the accumulators, and collect the completed summaries as a side effect.

        Row order is preserved, since either every setting is split among blocks or none is.
        """
        for state in states:
            setting_summaries.extend(state.summaries)
            if len(grid) == 1:
                protocol.update(state.protocol)
            yield from state.accumulators

    for accumulator in merge_by_setting(iterate_accumulators()):
        setting_summaries.append(summarise_accumulator(config, accumulator))

    def concatenate_columns(summary_name: str) -> dict[str, Array]:
        chunks = [getattr(columns, summary_name) for columns in setting_summaries]
        return {name: np.concatenate([columns[name] for columns in chunks]) for name in chunks[0]}

    baselines = arms.iloc[pairs.baseline_indices].add_prefix("baseline_").reset_index(drop=True)
    compared = arms.iloc[pairs.arm_indices].reset_index(drop=True).join(baselines)
    compared = compared.rename(columns={"baseline_method": "baseline"})
    overall = compared[["method", "baseline"]].drop_duplicates()
    summaries = {
        "summary": build_labelled_frame(settings, arms, concatenate_columns("summary")),
        "differences": build_labelled_frame(settings, compared, concatenate_columns("differences")),
        "overall_differences": build_labelled_frame(
            settings, overall, concatenate_columns("overall_differences")
        ),
        "bayes": settings.assign(**concatenate_columns("bayes")),
        **protocol,
    }
    if config.intervals:
        columns = concatenate_columns("coefficients")
        row_counts = [len(summary.coefficients["arm"]) for summary in setting_summaries]
        labels = settings.loc[settings.index.repeat(row_counts)]
        frames = labels, arms.iloc[columns.pop("arm")], pd.DataFrame(columns)
        summaries["coefficients"] = pd.concat(
            [frame.reset_index(drop=True) for frame in frames], axis=1
        )
    if len(list_drawn_truths(settings)) > 1:
        has_named_truths = settings["truth"].nunique() > len(list_drawn_truths(settings))
        factors = [name for name in FACTORS if name != "truth" or has_named_truths]
        for name, source, keys, counts in (
            ("pooled", "summary", arms, COUNT_COLUMNS),
            ("pooled_differences", "differences", compared, PAIR_COUNT_COLUMNS),
            ("pooled_overall_differences", "overall_differences", overall, ["failed"]),
        ):
            frame = summaries[source]
            measures = [column for column in frame if f"{column}_mcse" in frame]
            summaries[name] = pool_over_truths(frame, [*factors, *keys], measures, counts)
    return summaries
