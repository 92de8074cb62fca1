"""The progress output of `ecostudy run`. Snakemake's per-job messages go only to its log."""

import shutil
import sys
import time
from pathlib import Path

from tqdm import tqdm

_JOB_STARTUP_SECONDS = 1.0  # added to each job's estimate
_LINE_INTERVAL_SECONDS = 30  # between lines, where the output is not a terminal


class Progress:
    """The progress bar and the logs of failed jobs, on stderr."""

    def __init__(self, report: Path) -> None:
        self._report, self._absolute_report = report, report.absolute()
        self._pending_jobs: dict[int, float] = {}
        self._job_count, self._total_seconds, self._finished_seconds = 0, 0.0, 0.0
        self._start_time = self._last_print_time = time.monotonic()
        self._is_bar_visible = False
        self._failure_logs: set[str] = set()

    def start_jobs(self, seconds_by_job: dict[int, float]) -> None:
        """Start the progress bar. `seconds_by_job` maps job ids to estimated durations."""
        self._pending_jobs = {
            job_id: _JOB_STARTUP_SECONDS + seconds for job_id, seconds in seconds_by_job.items()
        }
        self._job_count, self._total_seconds = len(seconds_by_job), sum(self._pending_jobs.values())
        self._start_time = time.monotonic()
        if seconds_by_job:
            self._draw_bar()
        else:  # only a target rule is left, as under --until
            self._print_line("Nothing to be done.")

    def finish_job(self, job_id: int) -> None:
        if job_id in self._pending_jobs:
            self._finished_seconds += self._pending_jobs.pop(job_id)
            self._draw_bar()

    def show_job_failure(self, rule_name: str, log_text: str) -> None:
        # Snakemake repeats a failure at the end, and several jobs can have the same log.
        if log_text in self._failure_logs:
            return
        self._failure_logs.add(log_text)
        if log_text:
            self._print_line(f"A job of rule {rule_name} failed:\n{log_text}")
        else:
            self._print_line(
                f"A job of rule {rule_name} failed without a message: it did not start, or all its"
                " processes were killed."
            )

    def show_nothing_to_do(self) -> None:
        self._print_line("Nothing to be done.")
        if self._absolute_report.is_file():  # Snakemake has left its --directory by now
            self._print_line(f"Report: {self._report}")

    def show_log_paths(self, paths: list[str]) -> None:
        self._print_line(f"Complete log(s): {', '.join(paths)}")

    def _draw_bar(self) -> None:
        """Redraw the bar on a terminal. Elsewhere, print it at most every 30 seconds."""
        current_time, finished_count = time.monotonic(), self._job_count - len(self._pending_jobs)
        is_terminal = sys.stderr.isatty()
        if (
            not is_terminal
            and 0 < finished_count < self._job_count
            and current_time - self._last_print_time < _LINE_INTERVAL_SECONDS
        ):
            return
        self._last_print_time = current_time
        line = tqdm.format_meter(
            self._finished_seconds if self._pending_jobs else self._total_seconds,
            self._total_seconds,
            current_time - self._start_time,
            ncols=min(shutil.get_terminal_size().columns - 1, 79),
            ascii=" #",
            bar_format="{percentage:3.0f}% |{bar}| {desc}, {elapsed} elapsed, {remaining} left",
            prefix=f"{finished_count:,} of {self._job_count:,} jobs",
        )
        if is_terminal:
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            self._is_bar_visible = True
        else:
            self._print_line(line)
        if not self._pending_jobs:
            self.end_line()

    def end_line(self) -> None:
        """End the bar's line, so that the next message starts on a new one."""
        if self._is_bar_visible:
            print(file=sys.stderr)
            self._is_bar_visible = False

    def _print_line(self, text: str) -> None:
        self.end_line()
        print(text, file=sys.stderr, flush=True)
