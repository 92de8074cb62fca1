"""Run a job's step in a forked child, to report a crash and to measure time and memory."""

import faulthandler
import mmap
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from types import FrameType
from typing import NamedTuple, NoReturn

CRASH_PREFIX = "the job crashed: "
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_STOPPED_STATUS = 130
_MAX_RSS_BYTES = 1 if sys.platform == "darwin" else 1024  # the unit of ru_maxrss


class JobUsage(NamedTuple):
    """The exit status and resource usage of one job."""

    start_time: str  # ISO 8601
    exit_status: int  # 128 + N after signal N, as in a shell
    wall_seconds: float
    cpu_seconds: float  # with worker processes
    max_rss_mb: int  # of the largest single process


def run_supervised(run_step: Callable[[], None]) -> JobUsage:
    """Call `run_step` in a child process, and print the cause to stderr if the child crashes."""
    start_time, start = datetime.now().astimezone(), time.monotonic()
    has_unwound = mmap.mmap(-1, 1)  # shared with the child, which sets it unless it crashes
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    child_pid = os.fork()
    if child_pid == 0:
        _run_child(run_step, has_unwound)

    def forward_signal(signal_number: int, frame: FrameType | None) -> None:
        with suppress(ProcessLookupError):
            os.kill(child_pid, signal_number)

    _handle_stop_signals(forward_signal)
    _, wait_status, resources = os.wait4(child_pid, 0)
    _handle_stop_signals(signal.SIG_IGN)
    exit_code = os.waitstatus_to_exitcode(wait_status)  # -N after signal N
    max_rss_mb = round(resources.ru_maxrss * _MAX_RSS_BYTES / 1e6)
    if exit_code < 0 or not has_unwound[0]:
        _print_message(CRASH_PREFIX + _describe_crash(exit_code, max_rss_mb))
        exit_code = 128 - exit_code if exit_code < 0 else exit_code or 1
    elif exit_code == _STOPPED_STATUS:
        _print_message(
            "the job was stopped by SIGINT or SIGTERM. A scheduler sends SIGTERM to a job that is"
            " cancelled or reaches its time limit"
        )
    return JobUsage(
        start_time=start_time.isoformat(timespec="seconds"),
        exit_status=exit_code,
        wall_seconds=round(time.monotonic() - start, 2),
        cpu_seconds=round(resources.ru_utime + resources.ru_stime, 2),
        max_rss_mb=max_rss_mb,
    )


def has_crashed(log_path: Path) -> bool:
    """Whether the job log at `log_path` reports a crash."""
    return log_path.is_file() and f"ecostudy: {CRASH_PREFIX}".encode() in log_path.read_bytes()


def _run_child(run_step: Callable[[], None], has_unwound: mmap.mmap) -> NoReturn:
    """Call `run_step`, set the shared flag `has_unwound` unless it crashes, and exit."""
    faulthandler.enable()  # prints the Python stack on a segmentation fault or an abort
    try:
        _handle_stop_signals(_raise_interrupt)
        run_step()
    except KeyboardInterrupt:
        raise SystemExit(_STOPPED_STATUS) from None
    finally:
        has_unwound[0] = 1
    raise SystemExit(0)


def _raise_interrupt(signal_number: int, frame: FrameType | None) -> NoReturn:
    """Unwind the step, which removes its temporary files. A repeated signal is ignored."""
    _handle_stop_signals(lambda signal_number, frame: None)
    raise KeyboardInterrupt


def _handle_stop_signals(handler: Callable[[int, FrameType | None], None] | int) -> None:
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _describe_crash(exit_code: int, max_rss_mb: int) -> str:
    """Describe an abnormal exit. `exit_code` is −N after signal N."""
    if exit_code >= 0:
        return (
            f"its process exited with status {exit_code} before the step had finished, as after"
            " os._exit() in a plug-in or exit() in compiled code"
        )
    signal_number = -exit_code
    cause = (
        f"its process was terminated by signal {signal_number} ({signal.strsignal(signal_number)})"
    )
    if signal_number == signal.SIGKILL:
        return (
            f"{cause}, which is sent by a user, by a scheduler at a job's limit, or by the kernel's"
            f" OOM killer. Its peak RSS was {max_rss_mb} MB"
        )
    return cause


def _print_message(text: str) -> None:
    with suppress(OSError):  # the log's disk may be full
        print(f"ecostudy: {text}", file=sys.stderr, flush=True)
