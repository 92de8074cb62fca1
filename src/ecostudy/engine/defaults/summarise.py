"""The default summary of a plug-in study: means by method, and performance on estimands.

The performance measures follow Morris, White and Crowther (2019), "Using simulation studies to
evaluate statistical methods", Statistics in Medicine 38.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ecostudy.engine.design.grid import Setting
from ecostudy.engine.design.study import Estimand, Study, StudyConfig
from ecostudy.engine.plugins.calls import FAILURE_MESSAGE
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.results.montecarlo import ErrorAccumulator, Moments, merge_by_setting
from ecostudy.engine.results.store import Rows
from ecostudy.numerics.batching import split_batches
from ecostudy.report.frames import build_settings_frame
from ecostudy.typing import Array

_BATCH_ROWS = 50_000  # rows read at a time
MethodKey = tuple[str | None, ...]  # the values of a row's method columns


class ColumnRoles(NamedTuple):
    """A study's factors, its columns grouped by role, and its estimands."""

    factors: list[str]
    method_columns: list[str]  # the string columns
    measures: list[str]  # the numeric columns
    estimands: tuple[Estimand, ...]

    @classmethod
    def from_config(cls, config: StudyConfig) -> ColumnRoles:
        study: Study = load_code(config.kind)
        assert study.setting is not None
        columns = study.get_column_types(config)
        method_columns = [name for name, column_type in columns.items() if column_type is str]
        measures = [
            name for name, column_type in columns.items() if column_type in (float, int, bool)
        ]
        return cls(
            list(study.setting.model_fields), method_columns, measures, tuple(study.estimands)
        )

    @property
    def paired_measures(self) -> list[str]:
        """The names of the averaged values: the measures, then three for each estimand."""
        suffixes = ("bias", "mse", "coverage")
        return self.measures + [
            f"{estimand.estimate}_{suffix}" for estimand in self.estimands for suffix in suffixes
        ]


@dataclass
class _MethodAccumulator:
    """Mergeable statistics of one method's rows in one setting."""

    errors: ErrorAccumulator  # by estimand
    moments: Moments = field(default_factory=Moments)  # by `ColumnRoles.paired_measures`
    row_count: int = 0
    failed_count: int = 0  # rows with no usable value, or with an infinite one
    # The other rows that have a NaN, counted by the indices of their NaN measures.
    nan_patterns: Counter[frozenset[int]] = field(default_factory=Counter)


@dataclass
class _SettingAccumulator:
    """Mergeable statistics of one setting, by method and by (method, baseline) pair."""

    key: str
    methods: dict[MethodKey, _MethodAccumulator] = field(default_factory=dict)
    differences: dict[tuple[MethodKey, MethodKey], Moments] = field(default_factory=dict)
    exception_count: int = 0  # replicates that ended in an exception

    def merge(self, other: _SettingAccumulator) -> None:
        self.exception_count += other.exception_count
        for method, addition in other.methods.items():
            if (accumulator := self.methods.setdefault(method, addition)) is not addition:
                accumulator.errors.merge(addition.errors)
                accumulator.moments.merge(addition.moments)
                accumulator.row_count += addition.row_count
                accumulator.failed_count += addition.failed_count
                accumulator.nan_patterns += addition.nan_patterns
        for pair, moments in other.differences.items():
            self.differences.setdefault(pair, Moments()).merge(moments)


def accumulate_block(config: StudyConfig, rows: Rows) -> list[_SettingAccumulator]:
    """The default `Study.partial`: return one accumulator for each setting of `rows`."""
    roles = ColumnRoles.from_config(config)
    accumulators = [_SettingAccumulator(setting.key) for setting in rows.settings]
    for index in rows.get_read_order():
        accumulator, setting = accumulators[index], rows.settings[index]
        batch_size = _BATCH_ROWS // len(rows.table(index, rows.span[:1]))
        for batch in split_batches(rows.replicate_count, batch_size):
            table = rows.table(index, rows.span[batch])
            _accumulate_rows(accumulator, table, roles, setting, config.replicates)
    return accumulators


def _accumulate_rows(
    accumulator: _SettingAccumulator,
    table: pa.Table,
    roles: ColumnRoles,
    setting: Setting,
    replicate_count: int,
) -> None:
    """Add `table`, which holds complete replicates of `setting`, to `accumulator`.

    `replicate_count` is the study's number of replicates for each setting.
    """
    frame = table.to_pandas()
    values = frame[roles.measures].to_numpy(dtype=float, na_value=np.nan).T
    # Null means that a measure does not apply, and NaN that it could not be computed.
    is_null = np.array([table[name].is_null() for name in roles.measures], bool).reshape(
        values.shape
    )
    is_failed = np.isinf(values).any(axis=0)
    if "status" in frame:
        is_failed |= (frame["status"] == "failed").to_numpy()
    else:
        is_failed |= np.isnan(values).all(axis=0) & ~is_null.all(axis=0)
    if FAILURE_MESSAGE in frame:
        is_failed |= (frame[FAILURE_MESSAGE] != "").to_numpy()
    has_exception = (
        is_failed & is_null.all(axis=0) & frame[roles.method_columns].isna().all(axis=1).to_numpy()
    )
    accumulator.exception_count += int(has_exception.sum())
    is_nan = np.isnan(values) & ~is_null & ~is_failed
    values = np.vstack(
        [values, *(_compute_performance(estimand, frame, setting) for estimand in roles.estimands)]
    )

    method_keys = list(
        map(tuple, frame[roles.method_columns].to_numpy(dtype=object, na_value=None))
    )
    replicate_indices = frame["replicate"].to_numpy()
    # A replicate's first row is its baseline.
    baseline_rows = np.searchsorted(replicate_indices, replicate_indices)
    groups: dict[tuple[MethodKey, MethodKey], list[int]] = defaultdict(list)
    for row in np.flatnonzero(~has_exception).tolist():
        groups[method_keys[row], method_keys[baseline_rows[row]]].append(row)
    for (method, baseline), rows in groups.items():
        method_accumulator = accumulator.methods.setdefault(
            method, _MethodAccumulator(ErrorAccumulator(replicate_count))
        )
        method_accumulator.row_count += len(rows)
        method_accumulator.failed_count += int(is_failed[rows].sum())
        patterns = is_nan[:, rows].T
        method_accumulator.nan_patterns.update(
            frozenset(np.flatnonzero(pattern).tolist())
            for pattern in patterns[patterns.any(axis=1)]
        )
        method_accumulator.errors.add(
            values[len(roles.measures) :: 3, rows], replicate_indices[rows]
        )
        method_accumulator.moments.add(values[:, rows])
        if roles.estimands and method != baseline:
            with np.errstate(invalid="ignore"):
                differences = values[:, rows] - values[:, baseline_rows[rows]]
            accumulator.differences.setdefault((method, baseline), Moments()).add(differences)


def _compute_performance(estimand: Estimand, frame: pd.DataFrame, setting: Setting) -> Array:
    """Return each row's error, squared error and coverage indicator, with shape (3, rows).

    The indicator is NaN where the row has no interval.
    """

    def get_values(source: str | float | None) -> Array:
        """Return one value for each row. `source` is a column, a factor, a constant or None."""
        if source in frame:
            return frame[source].to_numpy(dtype=float, na_value=np.nan)
        return np.full(
            len(frame), getattr(setting, source) if isinstance(source, str) else source, float
        )

    estimate, truth = get_values(estimand.estimate), get_values(estimand.truth)
    with np.errstate(all="ignore"):
        half_width = NormalDist().inv_cdf(0.975) * get_values(estimand.standard_error)
        lower, upper = estimate - half_width, estimate + half_width
        if estimand.interval:
            lower, upper = map(get_values, estimand.interval)
        is_covered = np.where(
            np.isnan(lower) | np.isnan(upper), np.nan, (lower <= truth) & (truth <= upper)
        )
        return np.array([estimate - truth, (estimate - truth) ** 2, is_covered])


def combine_blocks(
    config: StudyConfig, settings: list[Setting], states: Iterable[list[_SettingAccumulator]]
) -> dict[str, pd.DataFrame]:
    """The default `Study.combine`: merge `states` into "summary" and "differences" tables.

    "differences" is omitted if no two methods were paired on an estimand.
    """
    roles = ColumnRoles.from_config(config)
    accumulators = list(merge_by_setting(chain.from_iterable(states)))
    # A measure that a method never returns in the study does not apply to it.
    valid_measures: dict[MethodKey, set[int]] = defaultdict(set)
    for accumulator in accumulators:
        for method, method_accumulator in accumulator.methods.items():
            valid_measures[method].update(np.flatnonzero(method_accumulator.moments.count).tolist())

    def build_index(setting_index: int, method: MethodKey) -> dict[str, Any]:
        return {"setting": setting_index, **dict(zip(roles.method_columns, method, strict=True))}

    summary, differences = [], []
    unnamed_method = (None,) * len(roles.method_columns)
    for setting_index, accumulator in enumerate(accumulators):
        methods, exception_count = accumulator.methods, accumulator.exception_count
        for method in methods or valid_measures or [unnamed_method]:
            record = _build_summary_row(
                roles, methods.get(method), exception_count, valid_measures[method]
            )
            summary.append(build_index(setting_index, method) | record)
        for (method, baseline), moments in accumulator.differences.items():
            record = build_index(setting_index, method)
            record["baseline"] = ", ".join(filter(None, baseline))
            pair_count = moments.count[len(roles.measures) :: 3].min()
            record["failed"] = methods[method].row_count + exception_count - pair_count
            differences.append(record | _tabulate_means(roles.paired_measures, moments))
    frames = {"summary": pd.DataFrame(summary), "differences": pd.DataFrame(differences)}
    factors = build_settings_frame(settings)
    return {
        name: factors.loc[frame.pop("setting")].reset_index(drop=True).join(frame)
        for name, frame in frames.items()
        if len(frame)
    }


def _tabulate_means(names: list[str], moments: Moments) -> dict[str, Any]:
    """Map each of `names` to its mean, and `<name>_mcse` to its Monte Carlo standard error."""
    means: dict[str, Any] = {}
    for name, mean, mcse in zip(names, moments.mean, moments.mcse, strict=True):
        means |= {name: mean, f"{name}_mcse": mcse}
    return means


def _build_summary_row(
    roles: ColumnRoles,
    accumulator: _MethodAccumulator | None,
    exception_count: int,
    valid_measures: set[int],
) -> dict[str, Any]:
    """Return the summary row of one method in one setting.

    `accumulator` is None if the method has no row there. Each of the setting's `exception_count`
    replicates that raised counts as a failure of every method. `valid_measures` holds the indices
    of the measures that the method returns anywhere in the study.
    """
    if accumulator is None:
        nan_measures = {
            f"{name}{suffix}": np.nan for name in roles.measures for suffix in ("", "_mcse")
        }
        return {"rows": exception_count, "failed": exception_count, **nan_measures}
    row_count = accumulator.row_count + exception_count
    nan_count = sum(
        count for pattern, count in accumulator.nan_patterns.items() if pattern & valid_measures
    )
    record: dict[str, Any] = {
        "rows": row_count,
        "failed": accumulator.failed_count + nan_count + exception_count,
    }
    record |= _tabulate_means(roles.paired_measures, accumulator.moments)
    errors = accumulator.errors.compute_measures()
    for index, estimand in enumerate(roles.estimands):
        record |= {f"{estimand.estimate}_{name}": values[index] for name, values in errors.items()}
        name = f"{estimand.estimate}_coverage"
        measure_index = roles.paired_measures.index(name)
        if measure_index in valid_measures:  # a missing interval counts as not covering
            interval_count = accumulator.moments.count[measure_index]
            coverage = np.nan_to_num(record[name]) * interval_count / row_count
            mcse = np.sqrt(coverage * (1 - coverage) / (row_count - 1)) if row_count > 1 else np.nan
            record |= {name: coverage, f"{name}_mcse": mcse}
    return record
