"""Count a study's failures and warnings by setting, method and message."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from ecostudy.engine.design.study import FAILURES, ColumnTypes, Experiment, Severity
from ecostudy.engine.plugins.calls import FAILURE_MESSAGE, WARNING_MESSAGE
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.results.store import Rows
from ecostudy.numerics.batching import split_batches
from ecostudy.typing import Array
lazy from ecostudy.report.frames import build_settings_frame

COLUMNS = ("setting", "method", "severity", "message", "count", "replicate")
_BATCH_ROWS = 100_000


class _Reason(NamedTuple):
    """The key by which failures and warnings are counted."""

    setting_key: str
    method: str
    severity: Severity
    message: str
    # Replaces `message`. NaN is a failure only if the method ever returns that measure.
    nan_columns: tuple[str, ...] = ()


@dataclass
class FailureCounts:
    """Mergeable counts of rows by reason."""

    # Reason → (row count, lowest replicate index)
    reasons: dict[_Reason, tuple[int, int]] = field(default_factory=dict)
    valid_columns: set[tuple[str, str]] = field(default_factory=set)  # (method, measure)

    def add_reason(self, reason: _Reason, count: int, replicate: int) -> None:
        previous_count, first_replicate = self.reasons.get(reason, (0, replicate))
        self.reasons[reason] = previous_count + count, min(first_replicate, replicate)

    def merge(self, other: FailureCounts) -> None:
        self.valid_columns |= other.valid_columns
        for reason, (count, replicate) in other.reasons.items():
            self.add_reason(reason, count, replicate)


def count_failures(experiment: Experiment, rows: Rows) -> FailureCounts:
    """Count the failures and warnings in `rows`, from stored messages and `Study.diagnose`."""
    study, config, counts = experiment.study, experiment.config, FailureCounts()
    columns, diagnose = study.get_column_types(config), study.diagnose and load_code(study.diagnose)
    batches = split_batches(rows.replicate_count, _BATCH_ROWS // study.fits(config))
    for index in rows.get_read_order():
        for batch in batches:
            table = rows.table(index, rows.span[batch])
            counter = _FailureCounter(counts, rows.settings[index].key, table, columns)
            counter.count_messages()
            if diagnose:
                for diagnosis in diagnose(config, table):
                    counter.count_rows(*diagnosis)
            else:
                counter.count_non_finite()
    return counts


class _FailureCounter:
    """Adds a batch of one setting's rows to `counts`. A row counts as at most one failure."""

    def __init__(
        self, counts: FailureCounts, setting_key: str, table: pa.Table, columns: ColumnTypes
    ) -> None:
        self._counts, self._setting_key = counts, setting_key
        self._table, self._columns = table, columns
        self._is_failed = np.zeros(len(table), dtype=bool)

    @cached_property
    def _methods(self) -> tuple[list[str], Array]:
        """The methods' names, and each row's index into them."""
        names = [name for name, column_type in self._columns.items() if column_type is str]
        categorical = [
            name for name, column_type in self._columns.items() if isinstance(column_type, tuple)
        ]
        names = names or [name for name in categorical if name != "status"][:1]
        labels, codes = [""], np.zeros(len(self._table), dtype=int)
        for name in names:
            texts, text_codes = _encode_strings(self._table[name])
            distinct, codes = np.unique(codes * len(texts) + text_codes, return_inverse=True)
            pairs = zip(*np.divmod(distinct, len(texts)), strict=True)
            labels = [", ".join(filter(None, (labels[a], texts[b]))) for a, b in pairs]
        return labels, codes

    def count_rows(
        self, mask: Array, severity: Severity, message: str, nan_columns: tuple[str, ...] = ()
    ) -> None:
        """Count the rows that `mask` selects. It is boolean, or holds ascending row indices."""
        row_indices = np.flatnonzero(mask) if mask.dtype == bool else mask
        if severity == "failure":
            row_indices = row_indices[~self._is_failed[row_indices]]
            self._is_failed[row_indices] = True
        if not len(row_indices):
            return
        labels, codes = self._methods
        groups = np.unique(codes[row_indices], return_index=True, return_counts=True)
        for code, first, count in zip(*groups, strict=True):
            reason = _Reason(self._setting_key, labels[code], severity, message, nan_columns)
            replicate = self._table["replicate"][row_indices[first]].as_py()
            self._counts.add_reason(reason, int(count), replicate)

    def count_messages(self) -> None:
        """Count the stored failure and warning messages of plug-ins."""
        severities: dict[str, Severity] = {FAILURE_MESSAGE: "failure", WARNING_MESSAGE: "warning"}
        for name in severities.keys() & self._columns.keys():
            texts, codes = _encode_strings(self._table[name])
            for code, row_indices in _group_rows(codes):
                for message in texts[code].splitlines():
                    self.count_rows(row_indices, severities[name], message)

    def count_non_finite(self) -> None:
        """Count infinite and NaN measures as failures, as the default summary does."""
        names = np.array(
            [
                name
                for name, column_type in self._columns.items()
                if column_type in (float, int, bool)
            ]
        )
        if not len(names):
            return
        values = np.array([self._table[name].cast(pa.float64(), safe=False) for name in names])
        is_null = np.array([self._table[name].is_null() for name in names])
        is_nan = np.isnan(values) & ~is_null
        labels, codes = self._methods
        for name, column in zip(names.tolist(), values, strict=True):
            valid_codes = np.unique(codes[~np.isnan(column)])
            self._counts.valid_columns.update((labels[code], name) for code in valid_codes)
            self.count_rows(np.isinf(column), "failure", f"infinite value in {name}")
        row_indices = np.flatnonzero(is_nan.any(axis=0))
        has_number = np.isfinite(values[:, row_indices]).any(axis=0)
        flags = np.vstack([is_nan[:, row_indices], has_number]).T
        patterns, pattern_codes = np.unique(flags, axis=0, return_inverse=True)
        for code, members in _group_rows(pattern_codes):
            nan_columns = tuple(names[patterns[code, :-1]].tolist())
            if patterns[code, -1]:
                self.count_rows(row_indices[members], "failure", "", nan_columns)
            else:
                self.count_rows(row_indices[members], "failure", _describe_nan(nan_columns))


def _encode_strings(column: pa.ChunkedArray) -> tuple[list[str], Array]:
    """Return the distinct strings, with "" for null, and each row's index into them."""
    encoded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _group_rows(codes: Array) -> Iterator[tuple[int, Array]]:
    """Iterate over the distinct values of `codes`, each with its row indices in ascending order."""
    order = codes.argsort(kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


def _describe_nan(columns: Sequence[str]) -> str:
    return f"NaN in {', '.join(columns)}"


def get_failures_name(summary_names: Collection[str]) -> str:
    """Return the name of the table of failures: `default_failures` if a study uses `failures`."""
    return f"default_{FAILURES}" if f"default_{FAILURES}" in summary_names else FAILURES


def tabulate_failures(experiment: Experiment, counts: FailureCounts) -> pd.DataFrame:
    """Return the table of failures, with one row for each setting, method, severity and message.

    Its `setting` and `replicate` columns are the arguments of `replay` for the first occurrence.
    """
    resolved = FailureCounts()
    for reason, (count, replicate) in counts.reasons.items():
        columns = [
            name for name in reason.nan_columns if (reason.method, name) in counts.valid_columns
        ]
        if message := _describe_nan(columns) if columns else reason.message:
            resolved.add_reason(reason._replace(message=message, nan_columns=()), count, replicate)
    indices = {setting.key: index for index, setting in enumerate(experiment.settings)}
    records = sorted(
        (indices[reason.setting_key], reason.method, reason.severity, reason.message, *values)
        for reason, values in resolved.reasons.items()
    )
    dtypes = dict(zip(COLUMNS, (int, str, str, str, int, int), strict=True))
    frame = pd.DataFrame(records, columns=COLUMNS).astype(dtypes)
    factors = build_settings_frame(experiment.settings).loc[frame["setting"]].reset_index(drop=True)
    factors = factors.rename(columns={name: f"factor_{name}" for name in COLUMNS})
    return pd.concat([frame.iloc[:, :1], factors, frame.iloc[:, 1:]], axis=1)
