"""Collect the messages of a Ricker study's plug-ins into stored columns."""

from collections import defaultdict

import numpy as np

from ecostudy.engine.plugins.calls import (
    MESSAGE_COLUMNS,
    BatchContexts,
    CallContext,
    format_messages,
)
from ecostudy.numerics.random_streams import Task
from ecostudy.population.study.config.settings import RickerConfig
from ecostudy.typing import Array


class SeriesContexts:
    """The call contexts of one batch of series, for each kind of plug-in."""

    def __init__(self, config: RickerConfig, tasks: list[Task]) -> None:
        self.generator = BatchContexts(tasks, config.on_error)
        self.candidates = self.generator.create_child()
        self.criteria = [self.generator.create_child() for _ in config.criteria]


class MessageTable:
    """Plug-in failures and warnings, indexed by (series, method)."""

    def __init__(self, series_count: int, method_count: int) -> None:
        self._shape = series_count, method_count
        self._contexts: dict[tuple[int, int], CallContext] = defaultdict(CallContext)

    def add(
        self, contexts: SeriesContexts, row_indices: Array, is_invalid: Array, is_failed: Array
    ) -> None:
        """Record the messages in `contexts` for the series at `row_indices`.

        `is_invalid`, of shape (series,), marks those that died out or overflowed, for which only
        the generator's messages are kept. `is_failed` has shape (methods, series).
        """
        for method_index, is_method_failed in enumerate(is_failed):
            for index, context in contexts.generator.created.items():
                self._contexts[row_indices[index], method_index].merge(context)
            for source in (
                contexts.candidates,
                *contexts.criteria[method_index : method_index + 1],
            ):
                for index, context in source.created.items():
                    if (context.failure or context.warnings) and not is_invalid[index]:
                        target = self._contexts[row_indices[index], method_index]
                        target.add_warnings(context.warnings)
                        if is_method_failed[index]:
                            target.add_failure(context.failure)

    def to_columns(self) -> dict[str, Array]:
        """Return the message columns, flattened with the method varying fastest."""
        columns = {name: np.full(self._shape, "", dtype=object) for name in MESSAGE_COLUMNS}
        for name, texts in format_messages(self._contexts.values()).items():
            for index, text in zip(self._contexts, texts, strict=True):
                columns[name][index] = text
        return {name: values.ravel() for name, values in columns.items()}
