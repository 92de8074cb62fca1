"""Benchmark reading and validating a long survey CSV against `pandas.read_csv`.

Measures CPU time and peak memory. Each measurement runs in a separate process, because freed memory
is not always returned to the operating system.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import BenchmarkRow
from ecostudy.inputs.table.source import ReadOptions
from ecostudy.occupancy.survey.data.survey import read_survey, read_survey_table
from ecostudy.occupancy.survey.data.visits import SurveyColumns

VISIT_COUNT = 4
DIALECTS = {
    "commas": {},
    "quoted text": {"quoting": 2},
    "semicolons and decimal commas": {"sep": ";", "decimal": ","},
}


def write_survey(path, row_count, dialect):
    """Write a long survey file of six columns in the CSV `dialect`."""
    rng = np.random.default_rng(0)
    site_indices = np.arange(row_count) // VISIT_COUNT
    columns = {
        "site": np.char.add("S", site_indices.astype(str)),
        "visit": np.arange(row_count) % VISIT_COUNT + 1,
        "y": rng.binomial(1, 0.3, row_count),
        "elev": rng.uniform(200, 2500, row_count // VISIT_COUNT).round(1)[site_indices],
        "habitat": rng.choice(["bog", "heath", "wood"], row_count // VISIT_COUNT)[site_indices],
        "wind": rng.gamma(2, 1, row_count).round(4),
    }
    pd.DataFrame(columns).to_csv(path, index=False, **DIALECTS[dialect])


def load_survey(data):
    layout = SurveyColumns("y", ["site"], "visit")
    table = read_survey_table(data, [], layout, [], ReadOptions(), {})
    return read_survey(table, layout, ["elev", "habitat"], ["wind"], set())


def get_peak_memory():
    """Return the peak resident set size in bytes. Unlike `ru_maxrss`, VmHWM is not inherited."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def measure_read(task, path, dialect):
    """Return the CPU seconds and the increase in peak memory, in bytes, of reading `path`."""
    separators = {key: value for key, value in DIALECTS[dialect].items() if key != "quoting"}

    def read_csv(file):
        return pd.read_csv(file, **separators)

    read_file = read_csv if task == "read_csv" else load_survey
    read_file(Path(path).with_name("small.csv"))  # so that no import is counted
    start_memory, start_time = get_peak_memory(), time.process_time()
    read_file(path)
    return time.process_time() - start_time, get_peak_memory() - start_memory


def measure_min_usage(task, path, dialect):
    """Return the minimum of `measure_read`'s time and memory over three subprocesses."""
    command = [sys.executable, "-m", "benchmarks.reading", task, path, dialect]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return np.min(runs, axis=0)


def benchmark_long_files():
    cases = [(720_000, dialect) for dialect in DIALECTS] + [(2_000_000, "commas")]
    with tempfile.TemporaryDirectory() as directory:
        for row_count, dialect in cases:
            path = Path(directory, "long.csv")
            write_survey(path, row_count, dialect)
            write_survey(path.with_name("small.csv"), 400, dialect)
            peer_usage, usage = (
                measure_min_usage(task, path, dialect) for task in ("read_csv", "from the file")
            )
            memory_ratio = usage[1] / peer_usage[1]
            yield BenchmarkRow(
                f"Read and check a survey of {row_count:,} rows, {dialect}",
                "`pandas.read_csv`",
                usage[0],
                peer_usage[0],
                2,
                f"peak memory {usage[1] / 1e6:.0f} MB to {peer_usage[1] / 1e6:.0f} MB:"
                f" {memory_ratio:.1f}×, target ≤ 3×, {'met' if memory_ratio <= 3 else 'MISSED'}",
                is_upper_bound=True,
            )


if __name__ == "__main__":
    print(json.dumps(measure_read(*sys.argv[1:])))
