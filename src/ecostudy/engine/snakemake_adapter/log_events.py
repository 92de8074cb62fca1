"""Translate Snakemake's structured log events into calls on a progress display.

Records are told apart by their event, level and origin, never by their text. The handler is not
a logger plug-in, since those run on a queue thread and would print out of order with the hooks.
"""

import logging
from pathlib import Path
from typing import Protocol

from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from ecostudy.engine.snakemake_adapter.internals import IncompatibleSnakemakeError, get_internal

_TERMINAL_HANDLER = "DefaultStreamHandler"


class ProgressDisplay(Protocol):
    """The interface through which `ProgressHandler` reports events."""

    def finish_job(self, job_id: int) -> None: ...

    def show_job_failure(self, rule_name: str, log_text: str) -> None: ...

    def show_nothing_to_do(self) -> None: ...

    def end_line(self) -> None: ...


class ProgressHandler(logging.Handler):
    """Replaces Snakemake's terminal handler, and forwards the warnings and errors to it."""

    _terminal: logging.Handler
    _display: ProgressDisplay

    def __init__(self) -> None:
        super().__init__()
        self._is_executing = False
        self._has_jobs = False
        self._failed_job_ids: set[int] = set()
        self._has_reported_failure = False
        # A rule's exception precedes its JOB_ERROR, whose log usually says more.
        self._rule_exceptions: list[logging.LogRecord] = []

    def attach_display(self, display: ProgressDisplay) -> None:
        """Replace Snakemake's terminal handler with this one, which reports to `display`."""
        handlers = {handler.name: handler for handler in logger.handlers}
        if _TERMINAL_HANDLER not in handlers:
            raise IncompatibleSnakemakeError(f"the log handler {_TERMINAL_HANDLER}")
        self._terminal, self._display = handlers[_TERMINAL_HANDLER], display
        logger.removeHandler(self._terminal)
        logger.addHandler(self)

    def mark_jobs_started(self) -> None:
        """Record that the run has jobs, and check that their events will be recognised."""
        if not self._is_executing:
            raise IncompatibleSnakemakeError(f"the log event {LogEvent.WORKFLOW_STARTED}")
        self._has_jobs = True

    def mark_run_failed(self) -> None:
        """Drop the generic errors that follow the error hook, if a job's failure was shown."""
        self._has_reported_failure = bool(self._failed_job_ids)

    def finish_run(self, succeeded: bool) -> None:
        """Flush buffered exceptions, and report a successful run that had no jobs."""
        self._forward_rule_exceptions()
        if succeeded and self._is_executing and not self._has_jobs:
            self._display.show_nothing_to_do()

    def emit(self, record: logging.LogRecord) -> None:
        """Send a job's event to the display, and other warnings and errors to the terminal."""
        event = getattr(record, "event", None)
        if event == LogEvent.WORKFLOW_STARTED:
            self._is_executing = True
        elif not self._is_executing:  # the output of --lint, --summary and the like
            if record.funcName != "execute_workflow" or record.levelno >= logging.WARNING:
                self._forward_record(record)
        elif event == LogEvent.JOB_FINISHED:
            self._display.finish_job(get_internal(record, "job_id"))
        elif event == LogEvent.JOB_ERROR:
            self._show_job_error(record)
        elif event == LogEvent.ERROR and get_internal(record, "exception") == "RuleException":
            self._rule_exceptions.append(record)
        elif record.levelno >= logging.WARNING and not self._is_failure_summary(record):
            self._forward_record(record)

    def _is_failure_summary(self, record: logging.LogRecord) -> bool:
        """Whether `record` only says that the run ends because a job failed."""
        is_from_scheduler = record.funcName == "schedule" and bool(self._failed_job_ids)
        return is_from_scheduler or self._has_reported_failure

    def _show_job_error(self, record: logging.LogRecord) -> None:
        """Show a failed job's log, or Snakemake's own messages if the log is empty."""
        job_id = get_internal(record, "jobid")
        paths = [path for path in map(Path, get_internal(record, "log")) if path.is_file()]
        texts = (path.read_text(encoding="utf-8", errors="replace") for path in paths)
        log_text = "".join(texts).strip()
        self._display.show_job_failure(get_internal(record, "rule_name"), log_text)
        if not log_text and job_id not in self._failed_job_ids:
            self._forward_rule_exceptions()
            self._forward_record(record)
        self._rule_exceptions.clear()
        self._failed_job_ids.add(job_id)

    def _forward_rule_exceptions(self) -> None:
        while self._rule_exceptions:
            self._forward_record(self._rule_exceptions.pop(0))

    def _forward_record(self, record: logging.LogRecord) -> None:
        self._display.end_line()
        self._terminal.handle(record)
