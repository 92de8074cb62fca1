"""Benchmark `ecostudy census --by` on many populations against the command for one."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import ECOSTUDY
from benchmarks.timing import BenchmarkRow, measure_min_time

POPULATION_COUNT, YEAR_COUNT = 1000, 40


def _simulate_censuses():
    """Simulate Ricker series from random walks to strong regulation, with 2% of counts missing."""
    rng = np.random.default_rng(1)
    rate, capacity = rng.uniform(0, 1, POPULATION_COUNT), 10 ** rng.uniform(2, 4, POPULATION_COUNT)
    snow, noise = rng.normal(size=(2, YEAR_COUNT, POPULATION_COUNT))
    sizes = [capacity / 2]
    for shock in (0.1 * noise - 0.1 * snow)[:-1]:
        sizes.append(sizes[-1] * np.exp(rate * (1 - sizes[-1] / capacity) + shock))
    counts = np.where(rng.random(snow.shape) < 0.02, np.nan, np.ceil(sizes))
    return pd.DataFrame(
        {
            "site": np.repeat([f"site {index}" for index in range(POPULATION_COUNT)], YEAR_COUNT),
            "year": np.tile(np.arange(1981, 1981 + YEAR_COUNT), POPULATION_COUNT),
            "N": counts.T.ravel(),
            "snow": (120 + 40 * snow).round().T.ravel(),
        }
    )


def _run_census_command(*arguments):
    command = [ECOSTUDY, "census", *arguments, "--covariates", "snow", "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def benchmark_populations():
    """Time the command on all populations, and check the first forecast against a separate run."""
    frame = _simulate_censuses()
    with tempfile.TemporaryDirectory() as directory:
        single_path, combined_path = Path(directory, "first.csv"), Path(directory, "all.csv")
        frame[:YEAR_COUNT].to_csv(single_path, index=False)
        frame.to_csv(combined_path, index=False)
        single_seconds, single_result = measure_min_time(
            lambda: _run_census_command(single_path), 5, 10
        )
        combined_seconds, combined_result = measure_min_time(
            lambda: _run_census_command(combined_path, "--by", "site"), 2, 20
        )
    rows = combined_result["populations"]
    is_same_forecast = rows[0]["forecast_upper"] == single_result["forecast"][-1]["upper"]
    failure_count = sum(row["error"] is not None for row in rows)
    yield BenchmarkRow(
        f"`ecostudy census --by`, {POPULATION_COUNT:,} populations",
        "the command for one",
        combined_seconds,
        single_seconds,
        20,
        f"{'the same' if is_same_forecast else 'ANOTHER'} forecast as alone;"
        f" {failure_count} failed",
        is_upper_bound=True,
    )
