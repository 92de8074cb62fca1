"""Compute the rows of a study whose `replicate` or `batch` function is a plug-in."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ecostudy.engine.design.study import ColumnTypes, Study, StudyConfig
from ecostudy.engine.plugins.calls import (
    MESSAGE_COLUMNS,
    BatchContexts,
    CallContext,
    Function,
    Plugin,
    format_messages,
)
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.plugins.validation import UnexpectedValueError, check_columns, check_rows
from ecostudy.engine.results.store import INDEX_COLUMNS, to_table
from ecostudy.numerics.random_streams import Task, index_columns


def compute_by_replicate(study: Study, config: StudyConfig, tasks: list[Task]) -> pa.Table:
    """Call `study.replicate` once for each replicate of `tasks`, and validate its rows.

    A replicate whose exception is counted gets one null row with the status "failed".
    """
    plugin = Plugin("study", config.kind, 3, load_code(study.replicate or ""))
    columns = study.get_column_types(config)
    declared = _drop_columns(columns, "status", *MESSAGE_COLUMNS)

    def call_plugin(task: Task, replicate: int, function: Function) -> list[dict[str, Any]]:
        return check_rows(function(config, task.setting, task.stream(replicate)), declared)

    rows, contexts, row_counts = [], [], []
    for task in tasks:
        for replicate in task.replicates:
            context = CallContext(task.seed, task.setting, replicate, config.on_error)
            returned = plugin.run(context, partial(call_plugin, task, replicate))
            if returned is None:
                rows.append({**_create_null_row(declared), "status": True})
            else:
                rows += [{**row, "status": _has_no_finite_number(row)} for row in returned]
            row_counts.append(len(returned) if returned else 1)
            contexts += [context] * row_counts[-1]
    values = {name: [row[name] for row in rows] for name in (*declared, "status")}
    index = index_columns(tasks, np.array(row_counts))
    return to_table(columns, {**values, **index, **format_messages(contexts)})


def compute_by_batch(study: Study, config: StudyConfig, tasks: list[Task]) -> pa.Table:
    """Call `study.batch` on `tasks`, and validate its columns.

    If the call draws from a global generator, warns or fails, it is repeated for each replicate.
    """
    plugin = Plugin("study", config.kind, 2, load_code(study.batch or ""))
    columns, contexts = study.get_column_types(config), BatchContexts(tasks, config.on_error)
    declared, index = _drop_columns(columns, *MESSAGE_COLUMNS), index_columns(tasks, 1)

    def call_plugin(selection: slice, function: Function) -> dict[str, Any]:
        selected_tasks = tasks
        if selection.stop - selection.start == 1:
            task_index, replicate = (int(index[name][selection.start]) for name in INDEX_COLUMNS)
            selected_tasks = [
                tasks[task_index]._replace(replicates=range(replicate, replicate + 1))
            ]
        values = check_columns(function(config, selected_tasks), {**INDEX_COLUMNS, **declared})
        _check_index(values, selected_tasks)
        return values

    tables = []
    for selection, values in plugin.run_vectorised(contexts, call_plugin):
        if values is None:
            values = {name: [value] for name, value in _create_null_row(declared).items()}
            values |= {"setting": [0], "replicate": index["replicate"][selection]}
        values["setting"] = np.asarray(values["setting"]) + index["setting"][selection.start]
        context = contexts.created.get(selection.start, CallContext())
        messages = format_messages([context] * len(values["setting"]))
        tables.append(to_table(columns, values | messages))
    return pa.concat_tables(tables).combine_chunks()


def _check_index(values: dict[str, Any], tasks: list[Task]) -> None:
    """Check that the index columns of `values` list every replicate of `tasks`, in order.

    Stored rows are looked up by binary search, and a missing replicate would not be counted.
    """
    actual = np.array([values[name] for name in INDEX_COLUMNS], dtype=float)
    is_first_row = (np.diff(actual, prepend=-1) != 0).any(axis=0)
    if not np.array_equal(actual[:, is_first_row], list(index_columns(tasks, 1).values())):
        raise UnexpectedValueError(
            "rows for every replicate in order, as `ecostudy.index_columns` numbers them",
            {name: np.asarray(values[name]).tolist() for name in INDEX_COLUMNS},
        )


def _drop_columns(columns: ColumnTypes, *names: str) -> ColumnTypes:
    return {name: column_type for name, column_type in columns.items() if name not in names}


def _create_null_row(columns: ColumnTypes) -> dict[str, Any]:
    """Return a row of nulls: code −1 for a category, and an empty array for a vector."""
    return {
        name: -1
        if isinstance(column_type, tuple)
        else np.empty((1, 0))
        if column_type == "vector"
        else None
        for name, column_type in columns.items()
    }


def _has_no_finite_number(row: dict[str, Any]) -> bool:
    """Whether `row` has numbers and none is finite. One NaN may be an inapplicable measure."""
    numbers = [value for value in row.values() if isinstance(value, int | float)]
    return bool(numbers) and not any(map(math.isfinite, numbers))
