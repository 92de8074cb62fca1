"""Stop a run on SIGINT or SIGTERM, in any state of Snakemake and its jobs."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FrameType
from typing import NoReturn

import psutil

from ecostudy.engine.workflow.supervisor import STOP_SIGNALS

_CANCEL_SECONDS = 30  # for cancelling cluster jobs
_KILL_INTERVAL_SECONDS = 0.3

cancel_callbacks: list[Callable[[], None]] = []  # called at the first signal
forced_exit_callbacks: list[Callable[[], None]] = []  # called before a forced exit
_received_signals: list[int] = []


def install_signal_handlers() -> None:
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _stop_run)


def exit_if_interrupted() -> None:
    """Exit with status 128 + N if signal N has been received."""
    if _received_signals:
        raise SystemExit(128 + _received_signals[0])


def _stop_run(signal_number: int, frame: FrameType | None) -> None:
    """Handle a stop signal: kill local jobs, cancel cluster jobs, and raise `SystemExit`."""
    if _received_signals:
        # `timeout` and `make` deliver one SIGTERM twice, so only a repeated SIGINT ends the wait.
        if signal_number == signal.SIGINT:
            _force_exit()
        return
    _received_signals.append(signal_number)
    with suppress(OSError):  # Ctrl-C also ends the reader of a pipe on stderr
        os.write(2, b"\necostudy: interrupted; run the same command to resume\n")
    # Suppress the errors and warnings that the interrupted work would report.
    logging.disable()
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda unraisable: None
    threading.Thread(target=_kill_jobs_until_timeout, daemon=True).start()
    for callback in cancel_callbacks:
        callback()
    # Snakemake shuts its executor down on this, as on KeyboardInterrupt, without a traceback.
    exit_if_interrupted()


def _kill_jobs_until_timeout() -> None:
    """Send the local jobs SIGTERM, then kill them repeatedly for `_CANCEL_SECONDS`, then exit.

    Snakemake waits for its jobs, and one that starts after the signal never receives it.
    """
    deadline = time.monotonic() + _CANCEL_SECONDS
    for process in _find_job_processes():
        with suppress(psutil.Error):
            process.terminate()  # lets the job remove its temporary files
    while time.monotonic() < deadline:
        time.sleep(_KILL_INTERVAL_SECONDS)
        _kill_jobs()
    _force_exit()


def _force_exit() -> NoReturn:
    """Kill the local jobs, and exit at once with status 128 + N for the first signal N."""
    _kill_jobs()
    for callback in forced_exit_callbacks:
        callback()
    os._exit(128 + _received_signals[0])


def _kill_jobs() -> None:
    for job_process in _find_job_processes():
        with suppress(psutil.Error):
            # A job's supervisor goes first, or it would report the kill as a crash.
            for process in [job_process, *job_process.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()


def _find_job_processes() -> Iterator[psutil.Process]:
    """Yield the descendants that run a job, parents first, and not a scheduler's commands."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if " -m ecostudy.engine.jobs " in " ".join(process.cmdline()):
                yield process
