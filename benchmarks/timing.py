"""Timing helpers, the rows of the results table, and the interface to the R peers."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")


class BenchmarkRow(NamedTuple):
    """One timing of ecostudy against a peer.

    `target` is the minimum speed-up over the peer or, if `is_upper_bound`, the maximum ratio of
    `seconds` to `peer_seconds`.
    """

    workload: str
    peer: str
    seconds: float
    peer_seconds: float | None  # None where the peer is not installed
    target: float
    agreement: str = ""
    is_upper_bound: bool = False
    is_two_sided: bool = False  # with `is_upper_bound`: the larger time over the smaller

    def format_cells(self):
        """Return the cells of this row of the Markdown table."""
        sign = "≤" if self.is_upper_bound else "≥"
        if self.peer_seconds is None:
            return [
                self.workload,
                self.peer,
                format_duration(self.seconds),
                "",
                "",
                f"{sign} {self.target:g}×",
                "skipped: no peer",
                "",
            ]
        ratio = (
            self.seconds / self.peer_seconds
            if self.is_upper_bound
            else self.peer_seconds / self.seconds
        )
        if self.is_two_sided:
            ratio = max(ratio, 1 / ratio)
        is_met = ratio <= self.target if self.is_upper_bound else ratio >= self.target
        times = [format_duration(self.seconds), format_duration(self.peer_seconds)]
        ratio_text = f"{ratio:,.{0 if ratio > 20 else 1 if ratio > 2 else 2}f}×"
        return [
            self.workload,
            self.peer,
            *times,
            ratio_text,
            f"{sign} {self.target:g}×",
            "met" if is_met else "MISSED",
            self.agreement,
        ]


def format_duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def measure_min_time(function, max_repeats=5, budget_seconds=3.0):
    """Return the minimum wall time of `function` in seconds, and its last result.

    Calls it `max_repeats` times, or until `budget_seconds` have elapsed. The minimum is the
    statistic least affected by other load on the machine.
    """
    times = []
    while len(times) < max_repeats and sum(times) < budget_seconds:
        start_time = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start_time)
    return min(times), result


@cache
def has_r():
    """Return whether `RSCRIPT` exists and can load unmarked and jsonlite."""
    command = [RSCRIPT, "-e", "library(unmarked); library(jsonlite)"]
    return (
        bool(shutil.which(RSCRIPT)) and not subprocess.run(command, capture_output=True).returncode
    )


def run_r_task(task, **arrays):
    """Run `task` of peers.R on `arrays` and return its JSON result, or None without R.

    R measures its own time, after loading its packages. Each array is passed as a file of doubles:
    the number of dimensions, the shape, and the values in column-major order.
    """
    if not has_r():
        return None
    with tempfile.TemporaryDirectory() as directory:
        for name, values in arrays.items():
            values = np.atleast_1d(values).astype(float)
            np.r_[values.ndim, values.shape, values.ravel(order="F")].tofile(Path(directory, name))
        script = Path(__file__).with_name("peers.R")
        process = subprocess.run(
            [RSCRIPT, script, task, directory], stdout=subprocess.PIPE, check=True
        )
    return json.loads(process.stdout.splitlines()[-1])
