"""Benchmark complete commands against their unavoidable start-up time."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from scipy.optimize import minimize

from benchmarks import occupancy
from benchmarks.timing import BenchmarkRow, measure_min_time

EXAMPLES = Path(__file__).parents[1] / "examples"
ECOSTUDY = Path(sys.executable).with_name("ecostudy")


def run_command(*command, directory=None):
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def benchmark_analyses():
    """Time the analysis commands and `--help` against `import pandas`."""
    import_seconds, _ = measure_min_time(lambda: run_command(sys.executable, "-c", "import pandas"))
    census_arguments = ["census", EXAMPLES / "simulated_census.csv", "--covariates", "snow"]
    survey_arguments = [
        "occupancy",
        EXAMPLES / "simulated_survey.csv",
        "--occupancy",
        "elev + habitat",
        "--detection",
        "date",
    ]
    for arguments, target in ((census_arguments, 3), (survey_arguments, 3), (["--help"], 0.3)):
        seconds, _ = measure_min_time(
            lambda arguments=arguments: run_command(ECOSTUDY, *arguments), 5, 10
        )
        yield BenchmarkRow(
            f"`ecostudy {arguments[0]}`",
            "`import pandas`",
            seconds,
            import_seconds,
            target,
            is_upper_bound=True,
        )


def benchmark_workflow():
    """Time the default workflow against a rerun in which every output is up to date."""
    with tempfile.TemporaryDirectory() as directory:
        run_command(ECOSTUDY, "init", directory)
        snakefile = Path(__file__).parents[1] / "Snakefile"
        command = [sys.executable, "-m", "snakemake", "--cores", "2", "--snakefile", snakefile]
        run_seconds, _ = measure_min_time(lambda: run_command(*command, directory=directory), 1)
        rerun_seconds, _ = measure_min_time(
            lambda: run_command(*command, directory=directory), 3, 10
        )
    yield BenchmarkRow(
        "The default workflow, 2 cores",
        "a rerun with nothing to do",
        run_seconds,
        rerun_seconds,
        8,
        is_upper_bound=True,
    )


def _measure_grid_cpu_seconds(replicate_count):
    """Return the CPU time of an occupancy run over the λ grid, including all its jobs."""
    study = {"kind": "occupancy", "methods": "direct", "replicates": replicate_count}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "grid.yaml").write_text(json.dumps({"studies": {"grid": study}}))
        start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run_command(
            ECOSTUDY, "run", "--cores", "1", "--configfile", "grid.yaml", directory=directory
        )
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def _minimise_with_scipy_defaults(survey, lambda_pair, start, tolerance):
    """Fit by L-BFGS-B with SciPy's default options, ignoring `tolerance`."""
    return minimize(
        survey.compute_loss,
        start,
        (survey.build_penalty_weights(lambda_pair),),
        "L-BFGS-B",
        jac=True,
    ).x


def benchmark_added_fits(small_count=30, large_count=4_030):
    """Measure the workflow's marginal CPU time per fit, from runs with two replicate counts."""
    seconds_per_replicate = (
        _measure_grid_cpu_seconds(large_count) - _measure_grid_cpu_seconds(small_count)
    ) / (large_count - small_count)
    arrays = occupancy.simulate_surveys(60)
    peer_seconds, _ = measure_min_time(
        lambda: occupancy.fit_with_peer(
            _minimise_with_scipy_defaults, arrays, occupancy.LAMBDA_GRID, None
        )
    )
    yield BenchmarkRow(
        "Workflow, direct over the λ grid: CPU for each added fit",
        f"{occupancy.SCIPY}, default tolerance",
        seconds_per_replicate / len(occupancy.LAMBDA_GRID),
        peer_seconds / 60 / len(occupancy.LAMBDA_GRID),
        10,
        "ours also simulates, scores, stores and summarises",
    )
