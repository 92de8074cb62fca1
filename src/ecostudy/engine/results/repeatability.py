"""Check that plug-ins give the same rows when replicates are computed again."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ecostudy.engine.design.study import StudyConfig
from ecostudy.engine.plugins.calls import MESSAGE_COLUMNS, CallContext, PluginResultError
from ecostudy.numerics.random_streams import Task
from ecostudy.typing import Array

# At least one replicate of each setting is repeated, and more within this time budget, because
# two random discrete results can coincide.
_BUDGET_SECONDS = 0.1
_MAX_REPEATED = 50
_RELATIVE_TOLERANCE = 1e-6  # BLAS may round differently in a batch of another size


def check_repeatable(
    config: StudyConfig,
    tasks: list[Task],
    table: pa.Table,
    elapsed_seconds: float,
    compute_tasks: Callable[[list[Task]], pa.Table],
) -> None:
    """Recompute the last replicates of each task that starts at replicate 0, and compare them.

    `table` is the result of `compute_tasks(tasks)`, which took `elapsed_seconds`. Raises
    `PluginResultError` if a recomputed row differs from its row in `table`.
    """
    task_indices = [index for index, task in enumerate(tasks) if task.replicates.start == 0]
    if not task_indices:
        return
    replicate_seconds = max(elapsed_seconds, 1e-9) / sum(len(task.replicates) for task in tasks)
    repeat_count = int(
        np.clip(_BUDGET_SECONDS / replicate_seconds / len(task_indices), 1, _MAX_REPEATED)
    )
    repeated = [
        tasks[i]._replace(replicates=tasks[i].replicates[-repeat_count:]) for i in task_indices
    ]
    first_repeated = np.full(len(tasks), np.inf)
    first_repeated[task_indices] = [task.replicates.start for task in repeated]
    is_repeated = table["replicate"].to_numpy() >= first_repeated[table["setting"].to_numpy()]
    expected, actual = table.filter(is_repeated), compute_tasks(repeated)

    row_count = min(len(expected), len(actual))
    difference = None
    for name in [name for name in table.column_names[1:] if name not in MESSAGE_COLUMNS]:
        first, second = expected[name][:row_count], actual[name][:row_count]
        if len(rows := _find_unequal_rows(first, second)):
            row = int(rows[0])
            values = (f"{column[row].as_py()!r:.80}" for column in (first, second))
            difference = row, f"column {name!r} was {', then '.join(values)}"
            break
    if len(expected) != len(actual):
        difference = row_count - 1, "the number of rows changed"
    if difference:
        row, detail = difference
        task = tasks[expected["setting"][row].as_py()]
        context = CallContext(task.seed, task.setting, expected["replicate"][row].as_py())
        raise PluginResultError(
            f"{' or '.join(config.list_all_plugins())} gave different rows when a replicate was"
            f" repeated: {detail}{context}. Results must depend only on the seed. Draw from the"
            " `rng` argument, not from a generator that the plug-in creates; keep no state between"
            " calls; and return no clock times."
        )


def _find_unequal_rows(first: pa.ChunkedArray, second: pa.ChunkedArray) -> Array:
    """Return the indices at which two columns differ, with a tolerance for floats."""
    if first.equals(second):
        return np.empty(0, dtype=int)
    pairs = zip(first.to_pylist(), second.to_pylist(), strict=True)
    if pa.types.is_floating(first.type):
        return np.flatnonzero(~_is_close(first.to_numpy(), second.to_numpy()))
    if pa.types.is_list(first.type):
        return np.flatnonzero([len(a) != len(b) or not _is_close(a, b).all() for a, b in pairs])
    return np.flatnonzero([a != b for a, b in pairs])


def _is_close(first: Array, second: Array) -> Array:
    return np.isclose(first, second, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True)
