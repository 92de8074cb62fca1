"""Call a plug-in for one replicate with seeded generators, and record its errors and warnings."""

import inspect
import re
import traceback
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, Literal

from ecostudy.engine.plugins.global_generators import (
    SeedPath,
    create_generator,
    have_globals_advanced,
    is_calling_plugin,
    seed_globals,
)
from ecostudy.engine.plugins.loading import PluginError, is_numerical_error, load_code
from ecostudy.engine.plugins.validation import UnexpectedValueError
from ecostudy.errors import InputError

OnError = Literal["stop", "record"]
Function = Callable[..., Any]

# Stored columns. A row without a message holds "", and warnings are separated by newlines.
FAILURE_MESSAGE, WARNING_MESSAGE = MESSAGE_COLUMNS = "failure_message", "warning_message"
MAX_MESSAGE_LENGTH = 500
MAX_WARNINGS = 5  # distinct ones for each row
# Python hides these by default, and they depend on imports and garbage collection, not on data.
_IGNORED_WARNINGS = DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning
_tracebacks: ContextVar[list[str] | None] = ContextVar("tracebacks", default=None)


class PluginResultError(PluginError, InputError):
    """A plug-in's result is invalid or not reproducible. Printed without a traceback."""


@dataclass
class CallContext:
    """The replicate that plug-ins are called for, and the messages of those calls."""

    seed: int = 0
    setting: Any = None
    replicate: int | None = None
    on_error: OnError = "stop"
    failure: str = ""  # the first one
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.setting is None:
            return ""
        replicate = "" if self.replicate is None else f"replicate {self.replicate} of "
        return f" (on {replicate}the setting {self.setting})"

    def create_child(self) -> CallContext:
        """Return a context for the same replicate, without messages."""
        return replace(self, failure="", warnings=())

    def add_failure(self, message: str) -> None:
        self.failure = self.failure or message

    def add_warnings(self, messages: Iterable[str]) -> None:
        self.warnings = tuple(dict.fromkeys(filter(None, (*self.warnings, *messages))))[
            :MAX_WARNINGS
        ]

    def merge(self, other: CallContext) -> None:
        self.add_failure(other.failure)
        self.add_warnings(other.warnings)

    def merge_as_warnings(self, other: CallContext, prefix: str = "") -> None:
        """Add the messages of `other` as warnings, for a call that cannot fail the row."""
        self.add_warnings(prefix + text for text in (other.failure, *other.warnings) if text)


class BatchContexts:
    """The context of each replicate of `tasks`. Created on demand, since most stay unused."""

    def __init__(self, tasks: Sequence[Any], on_error: OnError) -> None:
        self._tasks, self._on_error = tasks, on_error
        self._offsets = [0, *accumulate(len(task.replicates) for task in tasks)]
        self.created: dict[int, CallContext] = {}

    def __len__(self) -> int:
        return self._offsets[-1]

    def __getitem__(self, index: int) -> CallContext:
        if index not in self.created:
            task_index = bisect_right(self._offsets, index) - 1
            task = self._tasks[task_index]
            replicate = task.replicates[index - self._offsets[task_index]]
            self.created[index] = CallContext(task.seed, task.setting, replicate, self._on_error)
        return self.created[index]

    def create_child(self) -> BatchContexts:
        return BatchContexts(self._tasks, self._on_error)


class Plugin:
    """A user's function in a `role`, such as "estimator".

    `argument_count` positional arguments are passed to it. A further parameter named `rng`
    receives a generator.
    """

    def __init__(
        self, role: str, reference: str, argument_count: int, function: Function | None = None
    ) -> None:
        self.function = function or load_code(reference)
        if not callable(self.function):
            raise PluginResultError(f"the {role} {reference} is not a function")
        # Without its directory, so that moving a project changes no stream and no stored message.
        name = reference.rpartition(":")[2]
        self._stream_name, self.label = f"{role} {name}", f"the {role} {name}"
        self._full_label = f"the {role} {reference}"
        self._accepts_rng = _accepts_rng(self.function, argument_count)

    def run[T](
        self, context: CallContext, body: Callable[[Function], T], step: int = 0
    ) -> T | None:
        """Return `body(function)`, where `body` calls the plug-in and validates its result.

        Returns None after a failure that is counted, whose message is then in `context`. Calls
        with the same replicate and `step` get the same random numbers.
        """
        path, function = self._get_seed_path(context, step), self.function
        seed_globals(path)
        if self._accepts_rng:
            function = partial(function, rng=create_generator(path))
        result = None
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            is_calling_plugin.set(True),
        ):
            try:
                result = body(function)
            except UnexpectedValueError as error:
                raise PluginResultError(f"{self._full_label} {error}{context}") from None
            except Exception as error:
                self._handle_exception(context, error)
        if caught:
            context.add_warnings(
                self._format_message("warned", warning.category, warning.message)
                for warning in caught
                if not issubclass(warning.category, _IGNORED_WARNINGS)
            )
        return result

    def run_vectorised[T](
        self, contexts: BatchContexts, body: Callable[[slice, Function], T], step: int = 0
    ) -> Iterator[tuple[slice, T | None]]:
        """As `run`, for a plug-in that takes many replicates. Yields their slices and results.

        One call serves all replicates unless it draws random numbers, warns or fails. Then each
        replicate gets its own call, so that neither results nor messages depend on the batch.
        """
        if len(contexts) > 1 and not self._accepts_rng:
            probe, full_slice = CallContext(on_error="record"), slice(0, len(contexts))
            try:
                result = self.run(probe, partial(body, full_slice))
            except PluginResultError:
                pass
            else:
                is_random = have_globals_advanced(self._get_seed_path(probe, 0))
                if not (is_random or probe.failure or probe.warnings):
                    yield full_slice, result
                    return
        for index in range(len(contexts)):
            context, single = contexts[index], slice(index, index + 1)
            yield (
                single,
                None if context.failure else self.run(context, partial(body, single), step),
            )

    def _get_seed_path(self, context: CallContext, step: int) -> SeedPath:
        setting_key = context.setting and context.setting.key
        return context.seed, setting_key, context.replicate, self._stream_name, step

    def _handle_exception(self, context: CallContext, error: Exception) -> None:
        """Record `error` in `context` if it counts as a failure, or else raise `PluginError`."""
        # Running out of memory depends on the machine, so recording it would make results do so.
        is_recorded = context.on_error == "record" and not isinstance(error, MemoryError)
        if not (is_recorded or is_numerical_error(error)):
            advice = "; set `on_error: record` to count such errors" if context.setting else ""
            raise PluginError(f"{self._full_label} failed{context}{advice}") from error
        context.add_failure(self._format_message("raised", type(error), error))
        if (tracebacks := _tracebacks.get()) is not None:
            tracebacks.append("".join(traceback.format_exception(error)))

    def _format_message(self, verb: str, category: type, detail: object) -> str:
        """Format an exception or warning as one bounded line, without memory addresses."""
        text = re.sub(r" at 0x[0-9a-f]+", "", " ".join(str(detail).split()))
        message = f"{self.label} {verb} {category.__name__}{': ' if text else ''}{text}"
        return message.encode(errors="replace").decode()[:MAX_MESSAGE_LENGTH]


def _accepts_rng(function: Function, argument_count: int) -> bool:
    """Whether `function` takes a parameter `rng` after `argument_count` positional arguments."""
    try:
        signature = inspect.signature(function)
        signature.bind_partial(*[None] * argument_count, rng=None)
    except TypeError, ValueError:
        return False
    return "rng" in signature.parameters


def format_messages(contexts: Iterable[CallContext]) -> dict[str, list[str]]:
    """Return the stored message columns, with one row for each context."""
    contexts = list(contexts)
    return {
        FAILURE_MESSAGE: [context.failure for context in contexts],
        WARNING_MESSAGE: ["\n".join(context.warnings) for context in contexts],
    }


@contextmanager
def collect_tracebacks() -> Iterator[list[str]]:
    """Yield a list that receives the traceback of each exception counted within the block."""
    tracebacks: list[str] = []
    with _tracebacks.set(tracebacks):
        yield tracebacks
