"""Recognition rates, confusion and prediction risk."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.engine.results.montecarlo import (
    BOXPLOT_PROBABILITIES,
    Moments,
    Quantiles,
    merge_by_setting,
)
from ecostudy.engine.results.store import Rows
from ecostudy.population.study.config.settings import (
    RELATIONS,
    STATUSES,
    RickerConfig,
    RickerSetting,
)
from ecostudy.report.frames import (
    build_labelled_frame,
    build_measure_columns,
    build_settings_frame,
    pool_rows,
)
from ecostudy.typing import Array

RATE_COLUMNS = (*RELATIONS[:3], "density_dependent", RELATIONS[3])
PAIRED_COLUMNS = ("recognised", "density_dependent", "risk", "log_risk")
COUNT_COLUMNS = ("series", "failed", "died_out", "overflowed", "undecided", "unscored")
# An extinct series is excluded for all criteria alike; only these failures are a criterion's own.
pool_settings = functools.partial(pool_rows, failures=("undecided", "unscored"))
_DENSITY_DEPENDENT_INDEX = RATE_COLUMNS.index("density_dependent")
_BATCH_SERIES = 8_000  # series read at once


@dataclass
class _RickerAccumulator:
    """Mergeable statistics of a subset of one setting's series."""

    key: str
    selection_counts: Array  # (criteria, candidates)
    status_counts: Array  # (criteria, statuses)
    unscored_counts: Array  # (criteria,)
    risk_moments: Moments = field(default_factory=Moments)
    difference_moments: Moments = field(default_factory=Moments)

    def merge(self, other: _RickerAccumulator) -> None:
        self.selection_counts += other.selection_counts
        self.status_counts += other.status_counts
        self.unscored_counts += other.unscored_counts
        self.risk_moments.merge(other.risk_moments)
        self.difference_moments.merge(other.difference_moments)


class RickerBlockState(NamedTuple):
    """The partial summary of one block of rows."""

    accumulators: list[_RickerAccumulator]  # by setting
    quantile_sketches: dict[tuple[str, str], Quantiles]  # of risk, by model and criterion


def _pair_criteria(config: RickerConfig) -> Array:
    """Return (criterion, baseline) indices for paired differences, with shape (2, pairs).

    Each criterion against `config.baseline` comes first, then SIC against FPE if both are present.
    """
    names, baseline_index = config.criterion_names, config.criterion_names.index(config.baseline)
    pairs = [(index, baseline_index) for index in range(len(names)) if index != baseline_index]
    if {"SIC", "FPE"} <= set(names):  # the slides make a claim about these two
        pairs.append((names.index("SIC"), names.index("FPE")))
    return np.array(pairs, dtype=int).reshape(-1, 2).T


def summarise_block(config: RickerConfig, rows: Rows) -> RickerBlockState:
    """Accumulate the counts, moments and risk quantiles of one block of rows."""
    names, (criterion_indices, baseline_indices) = config.criterion_names, _pair_criteria(config)
    candidates, indicators = config.candidate_names, _build_rate_indicators(config, rows.settings)
    accumulators = [
        _RickerAccumulator(
            setting.key,
            selection_counts=np.zeros((len(names), len(candidates)), dtype=int),
            status_counts=np.zeros((len(names), len(STATUSES)), dtype=int),
            unscored_counts=np.zeros(len(names), dtype=int),
        )
        for setting in rows.settings
    ]
    quantile_sketches: dict[tuple[str, str], Quantiles] = defaultdict(Quantiles)
    column_types = {"status": STATUSES, "selected": candidates, "risk": float}
    for setting_index in rows.get_read_order():
        model, accumulator = rows.settings[setting_index].model, accumulators[setting_index]
        for batch in rows.iter_batches(setting_index, _BATCH_SERIES, column_types):
            status, selected, risk = (
                np.ascontiguousarray(batch[name].reshape(-1, len(names)).T) for name in column_types
            )
            for index, name in enumerate(names):
                counts = np.bincount(selected[index] + 1, minlength=len(candidates) + 1)
                accumulator.selection_counts[index] += counts[1:]
                accumulator.status_counts[index] += np.bincount(
                    status[index], minlength=len(STATUSES)
                )
                quantile_sketches[model, name].add(risk[index])
            accumulator.unscored_counts += np.isinf(risk).sum(axis=1)
            values = _compute_paired_values(status, selected, risk, indicators[model])
            accumulator.difference_moments.add(
                _subtract_with_ties(values[:, criterion_indices], values[:, baseline_indices])
            )
            accumulator.risk_moments.add(values[2:])
    return RickerBlockState(accumulators, quantile_sketches)


def combine_blocks(
    config: RickerConfig, grid: list[RickerSetting], states: Iterable[RickerBlockState]
) -> dict[str, pd.DataFrame]:
    """Merge the blocks' `states` into the summary tables, by name."""
    names = config.criterion_names
    settings = build_settings_frame(grid)
    criterion_indices, baseline_indices = _pair_criteria(config)
    replicate_count, comparison_count = config.replicates, len(names) - 1
    quantile_sketches: dict[tuple[str, str], Quantiles] = defaultdict(Quantiles)
    block_accumulators: list[_RickerAccumulator] = []
    for state in states:
        block_accumulators += state.accumulators
        for group, sketch in state.quantile_sketches.items():
            quantile_sketches[group].merge(sketch)
    accumulators = list(merge_by_setting(block_accumulators))
    # Settings are on axis 0 of the counts, and on axis 1 of `risks` and `differences`.
    selection_counts = np.array([accumulator.selection_counts for accumulator in accumulators])
    status_counts = np.array([accumulator.status_counts for accumulator in accumulators])
    unscored = np.array([accumulator.unscored_counts for accumulator in accumulators])
    risk_moments = [accumulator.risk_moments for accumulator in accumulators]
    risks = np.stack([(moments.mean, moments.mcse) for moments in risk_moments], axis=1)
    paired_moments = [accumulator.difference_moments for accumulator in accumulators]
    differences = np.stack(
        [(moments.mean, moments.mcse, moments.count) for moments in paired_moments], axis=1
    )

    analysed_counts = selection_counts.sum(axis=2)
    undecided = status_counts[..., STATUSES.index("failed")]
    # An undecided series counts as not recognised. The other rates are conditional on a selection.
    denominators = np.stack(
        [analysed_counts + undecided, *[analysed_counts] * (len(RATE_COLUMNS) - 1)], axis=1
    )
    indicators = _build_rate_indicators(config, grid)
    counts = np.array([indicators[setting.model] for setting in grid]) @ selection_counts.mT
    summary = build_labelled_frame(
        settings,
        pd.DataFrame({"criterion": names}),
        {
            "series": np.full(analysed_counts.size, replicate_count),
            "failed": (replicate_count - analysed_counts).ravel(),
            "died_out": status_counts[..., STATUSES.index("died out")].ravel(),
            "overflowed": status_counts[..., STATUSES.index("overflowed")].ravel(),
            "undecided": undecided.ravel(),
            "unscored": unscored.ravel(),
            **build_measure_columns(RATE_COLUMNS, *_compute_rates(counts, denominators)),
            **build_measure_columns(PAIRED_COLUMNS[2:], *risks),
        },
    )

    def build_differences(pair_slice: slice) -> pd.DataFrame:
        criteria, baselines = criterion_indices[pair_slice], baseline_indices[pair_slice]
        labels = {"criterion": np.take(names, criteria), "baseline": np.take(names, baselines)}
        values = {
            "failed": (replicate_count - differences[2, :, 2, pair_slice].astype(int)).ravel(),
            "undecided": (undecided[:, criteria] + undecided[:, baselines]).ravel(),
            "unscored": (unscored[:, criteria] + unscored[:, baselines]).ravel(),
            **build_measure_columns(PAIRED_COLUMNS, *differences[:2, ..., pair_slice]),
        }
        return build_labelled_frame(settings, pd.DataFrame(labels), values)

    rate_names = {"recognised": "rate", "recognised_mcse": "mcse"}
    by_length = pool_settings(
        summary, ["model", "series_length", "criterion"], RATE_COLUMNS, COUNT_COLUMNS
    )
    overall = pool_settings(summary, ["model", "criterion"], RATE_COLUMNS, COUNT_COLUMNS)
    risk = pool_settings(summary, ["model", "criterion"], PAIRED_COLUMNS[2:], COUNT_COLUMNS)
    groups = zip(risk["model"], risk["criterion"], strict=True)
    risk[list(BOXPLOT_PROBABILITIES)] = [
        quantile_sketches[group].at(list(BOXPLOT_PROBABILITIES.values())) for group in groups
    ]
    summaries = {
        "recognition": _move_counts_last(by_length.rename(columns=rate_names)),
        "overall": _move_counts_last(overall.rename(columns=rate_names)),
        "confusion": _move_counts_last(
            _build_confusion(summary, selection_counts, analysed_counts, config.candidate_names)
        ),
        "risk": _move_counts_last(risk),
        "summary": summary,
        "differences": build_differences(slice(comparison_count)),
    }
    if len(criterion_indices) > comparison_count:
        by = ["model", "series_length", "criterion", "baseline"]
        summaries["sic_against_fpe"] = pool_settings(
            build_differences(slice(comparison_count, None)), by, RATE_COLUMNS[:1]
        )
    return summaries


def _build_rate_indicators(config: RickerConfig, settings: list[RickerSetting]) -> dict[str, Array]:
    """Map each generating model to an indicator matrix of shape (`RATE_COLUMNS`, candidates).

    An entry is 1 if selecting that candidate counts toward that rate. If no candidate is the true
    model, every row but `density_dependent` is NaN.
    """
    indicators = {}
    for model in {setting.model for setting in settings}:
        relations = config.classify_candidates(model)
        indicators[model] = np.full((len(RATE_COLUMNS), len(config.candidate_specs)), np.nan)
        if relations:
            indicators[model][:] = np.equal.outer(RATE_COLUMNS, relations)
        indicators[model][_DENSITY_DEPENDENT_INDEX] = [
            candidate.density_dependent for candidate in config.candidate_specs
        ]
    return indicators


def _compute_paired_values(status: Array, selected: Array, risk: Array, indicators: Array) -> Array:
    """Return shape (`PAIRED_COLUMNS`, criteria, series), with NaN where a value is undefined."""
    values = np.empty((len(PAIRED_COLUMNS), *selected.shape))
    values[0] = indicators[0].take(selected)
    values[1] = indicators[_DENSITY_DEPENDENT_INDEX].take(selected)
    values[2] = risk
    with np.errstate(divide="ignore"):
        values[3] = np.log(values[2])
    if selected.min() < 0:
        values[0, selected < 0] *= 0
        values[1:, selected < 0] = np.nan
        values[0, (selected < 0) & (status != STATUSES.index("failed"))] = np.nan
    return values


def _subtract_with_ties(values: Array, baseline: Array) -> Array:
    """Compute `values - baseline`, with 0 rather than NaN where both risks are infinite."""
    return np.subtract(values, baseline, out=np.zeros_like(values), where=values != baseline)


def _compute_rates(counts: Array, denominators: Array) -> tuple[Array, Array]:
    """Compute binomial proportions and their Monte Carlo standard errors."""
    with np.errstate(all="ignore"):
        rate = counts / denominators
        return rate, np.sqrt(rate * (1 - rate) / (denominators - 1))


def _build_confusion(
    summary: pd.DataFrame,
    selection_counts: Array,
    analysed_counts: Array,
    candidates: tuple[str, ...],
) -> pd.DataFrame:
    """Tabulate the selection rate by model, criterion and candidate, pooled over settings."""
    rate, mcse = _compute_rates(selection_counts, analysed_counts[..., None])
    setting_rates = build_labelled_frame(
        summary[["model", "criterion", "series", "failed", "undecided"]],
        pd.DataFrame({"selected": candidates}),
        {"rate": rate.ravel(), "rate_mcse": mcse.ravel()},
    )
    pooled = pool_settings(
        setting_rates, ["model", "criterion", "selected"], ["rate"], ["series", "failed"]
    )
    return pooled.rename(columns={"rate_mcse": "mcse"})


def _move_counts_last(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[sorted(frame.columns, key=lambda name: name in COUNT_COLUMNS)]
