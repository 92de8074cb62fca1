"""Check that each analysis scales at most linearly with its data, and time its command too."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.commands import ECOSTUDY, run_command
from benchmarks.timing import BenchmarkRow, format_duration, measure_min_time
from ecostudy import compare_occupancy, fit_occupancy, select_model

FORMULAS = {"occupancy": "elev + cover + habitat", "detection": "wind"}


def _simulate_survey(site_count):
    rng = np.random.default_rng(site_count)
    elev, cover, wind = (
        rng.normal(size=site_count),
        rng.random(site_count),
        rng.gamma(2, size=(site_count, 4)),
    )
    occupied = rng.random(site_count) < expit(0.5 - elev**2 + (cover > 0.4))
    y = (rng.random(wind.shape) < expit(0.5 - 0.4 * wind)) * 1.0 * occupied[:, None]
    y[:, 1:][rng.random((site_count, 3)) < 0.2] = np.nan
    frame = pd.DataFrame(
        {"elev": elev, "cover": cover, "habitat": rng.choice([*"abcd"], site_count)}
    )
    return frame.join([pd.DataFrame(y).add_prefix("y"), pd.DataFrame(wind).add_prefix("wind")])


def _simulate_census(year_count):
    rng = np.random.default_rng(year_count)
    snow, counts = rng.normal(size=year_count), [300.0]
    for shock in 0.1 * rng.normal(size=year_count - 1) - 0.05 * snow[:-1]:
        counts.append(0.95 * counts[-1] * np.exp(0.4 * (1 - (counts[-1] / 800) ** 2) + shock))
    return pd.DataFrame(
        {"year": range(year_count), "N": counts, "snow": snow, "cull": 0.05 * np.array(counts)}
    )


def _measure_scaling(function, sizes, options):
    """Time the analysis `function` on both `sizes`, and its command on the larger one."""
    is_census = function is select_model
    keywords = {"covariates": "snow", **options} if is_census else {**FORMULAS, **options}
    seconds = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        for size in sizes:
            (_simulate_census if is_census else _simulate_survey)(size).to_csv(path, index=False)
            seconds.append(measure_min_time(lambda: function(path, **keywords).summary(), 2, 1)[0])
        command = ["census", path] if is_census else ["occupancy", path, "--fit-test", "0"]
        flags = [_format_flag(*option) for option in keywords.items()]
        command_seconds = measure_min_time(lambda: run_command(ECOSTUDY, *command, *flags), 1)[0]
    workload = f"`{command[0]} {' '.join(_format_flag(*option) for option in options.items())}`"
    workload += f", {sizes[1]:,} {'years' if is_census else 'sites'}"
    note = f"in Python; the command takes {format_duration(command_seconds)}"
    return BenchmarkRow(
        workload, f"the same on {sizes[0]:,}", seconds[1], seconds[0], 12, note, is_upper_bound=True
    )


def _format_flag(name, value):
    return f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")


def benchmark_analyses():
    yield _measure_scaling(fit_occupancy, (1_000, 10_000), {"model": "auto"})
    yield _measure_scaling(compare_occupancy, (5_000, 50_000), {"subsets": True})
    harvest_options = {"delay": 3, "harvest": "cull", "quasi_extinction": 200}
    yield _measure_scaling(select_model, (200, 2_000), harvest_options)
    yield _measure_scaling(select_model, (30, 300), {"nonlinear": True})
