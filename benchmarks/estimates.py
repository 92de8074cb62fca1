"""Compare each built-in method's cost estimate, which sizes cluster jobs, with its CPU time."""

import time

from benchmarks.timing import BenchmarkRow
from ecostudy.engine.design.config import check_config
from ecostudy.engine.results.execute import compute_chunk, split_chunks
from ecostudy.occupancy.study.config.methods import PRESETS
from ecostudy.population.model.candidates import CANDIDATES
from ecostudy.population.model.criteria import CRITERIA

MAX_RATIO = 3
MIN_CPU_SECONDS = 0.2  # measured for each row
REPLICATE_COUNT = 1_000_000  # of which only the first batches are computed

_RATES = {"occupancy_rate": 0.5, "detection_rate": 0.5}
OCCUPANCY_DESIGNS = {
    "easy": {"sites": 250, "visits": 4, "covariates": 2, **_RATES},
    "large": {"sites": 1000, "visits": 6, "covariates": 4, **_RATES},
    "sparse": {"sites": 250, "visits": 2, "covariates": 4, **_RATES, "detection_rate": 0.2},
    "small": {"sites": 40, "visits": 3, "covariates": 3, **_RATES, "detection_rate": 0.3},
}
OCCUPANCY_METHODS = {
    **{name: name for name in PRESETS},
    "direct, one λ": {"name": "single", "lambdas": 0},
    "em, one λ": {"name": "single", "estimator": "em", "lambdas": 0},
    "direct, folds: sites": {"name": "sites", "folds": "sites"},
}
_RICKER = {"model": "R", "initial_size": 100, "growth_rate": 1}
RICKER_DESIGNS = {
    "easy": {**_RICKER, "noise_sd": 0.1, "series_length": 100},
    "short and noisy": {**_RICKER, "noise_sd": 0.5, "series_length": 10},
    "unregulated": {
        **_RICKER,
        "model": "M",
        "growth_rate": 0.05,
        "noise_sd": 0.25,
        "series_length": 30,
    },
}
_CURVES = ["theta_logistic", "hassell", "beverton_holt"]
RICKER_METHODS = {
    "the default criteria": {},
    "every criterion": {"criteria": [*CRITERIA, "LOO", "SRM_measured"]},
    "gompertz": {"candidates": ["M", "gompertz"]},
    **{name: {"candidates": ["M", name]} for name in [*_CURVES, "local"]},
    **{
        f"{name}, LOO": {"candidates": ["M", name], "criteria": "LOO"}
        for name in [*_CURVES, "local"]
    },
    "every curve": {"candidates": [name for name in CANDIDATES if name != "local"]},
    "local models": {"kind": "ecostudy.population.study.local_models:STUDY"},
}


def measure_cost(study):
    """Return the measured and estimated CPU seconds per replicate of a one-setting `study`."""
    studies = {"study": {**study, "replicates": REPLICATE_COUNT}}
    experiment = check_config({"studies": studies}).experiments["study"]
    settings = experiment.settings
    # Imports and caches, which a job pays once.
    compute_chunk(experiment, [(0, range(1))], settings)
    replicate_count, start_time = 0, time.process_time()
    for chunk in split_chunks(experiment, range(REPLICATE_COUNT)):
        compute_chunk(experiment, chunk, settings * len(chunk))
        replicate_count += sum(len(replicates) for _, replicates in chunk)
        cpu_seconds = time.process_time() - start_time
        if cpu_seconds >= MIN_CPU_SECONDS:
            break
    return cpu_seconds / replicate_count, experiment.study.seconds(experiment.config, settings[0])


def _compare_cost(workload, study):
    actual, estimate = measure_cost(study)
    return BenchmarkRow(
        workload,
        "its estimate",
        actual,
        estimate,
        MAX_RATIO,
        is_upper_bound=True,
        is_two_sided=True,
    )


def benchmark_occupancy():
    for method_name, method in OCCUPANCY_METHODS.items():
        for design_name, grid in OCCUPANCY_DESIGNS.items():
            study = {"kind": "occupancy", "methods": method, "grid": grid}
            yield _compare_cost(f"Occupancy, {method_name}, {design_name}", study)


def benchmark_subsets():
    """Check the subset methods at the maximum of 6 covariates, which gives 4,096 models."""
    for method in ("aicc_best", "aicc_average"):
        for design_name in ("easy", "sparse"):
            grid = OCCUPANCY_DESIGNS[design_name] | {"covariates": 6}
            study = {"kind": "occupancy", "methods": method, "grid": grid}
            yield _compare_cost(f"Occupancy, {method}, {design_name}, 6 covariates", study)


def benchmark_ricker():
    for method_name, options in RICKER_METHODS.items():
        for design_name, grid in RICKER_DESIGNS.items():
            study = {"kind": "ricker", "grid": grid, **options}
            yield _compare_cost(f"Ricker, {method_name}, {design_name}", study)
