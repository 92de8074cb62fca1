"""Benchmark the occupancy solvers against SciPy's L-BFGS-B and a NumPy EM loop."""

import itertools
from functools import partial

import numpy as np

from benchmarks.timing import BenchmarkRow, measure_min_time
from ecostudy.numerics.random_streams import Task
from ecostudy.occupancy.model.linear_likelihood import PackedSurveys
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.solvers.bfgs import ConvergenceCriteria, Status
from ecostudy.occupancy.model.solvers.direct import solve_direct
from ecostudy.occupancy.model.solvers.em import solve_squarem
from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.occupancy.study.config.settings import PAPER_LAMBDAS
from ecostudy.occupancy.study.generating_models import build_generating_model, draw_surveys
from tests.reference import solvers as reference

LAMBDA_GRID = list(itertools.product(PAPER_LAMBDAS, repeat=2))
ELASTIC_NET_GRID = list(itertools.product([0.3, 1, 2, 5, 10], repeat=2))
MAX_COEFFICIENT_ERROR = 1e-5
SCIPY, EM_LOOP = "SciPy L-BFGS-B, warm", "NumPy SQUAREM loop"


def fit_reference_em(survey, lambda_pair, start, tolerance):
    """Run the reference EM as ecostudy runs its own: from zeros, with full M steps and SQUAREM."""
    return reference.solve_squarem(survey, lambda_pair, 0 * start, tolerance, newton_steps=50)


def simulate_surveys(replicate_count=30, **factors):
    """Return the site designs, visit designs and detections, with replicates on axis 0."""
    setting = OccupancySetting(**factors)
    task = Task(setting, range(replicate_count), 7)
    return list(draw_surveys(task, build_generating_model(setting, {}), task.replicates)[:3])


def fit_with_ecostudy(
    estimator, arrays, lambdas, l1_ratio=0.0, tolerance=ConvergenceCriteria.tolerance
):
    """Fit every survey in `arrays` at every pair in `lambdas`, as one batch."""
    surveys = PackedSurveys.build(*arrays)
    penalty = Penalty.from_elastic_net(surveys.term_counts, lambdas, l1_ratio)
    return estimator(surveys, penalty, ConvergenceCriteria(tolerance))


def fit_with_peer(solver, arrays, lambdas, tolerance):
    """Fit every survey in `arrays` at every pair in `lambdas`, one at a time."""
    surveys = (reference.Survey(*survey_arrays) for survey_arrays in zip(*arrays, strict=True))
    return [
        reference.solve_over_grid(solver, survey, lambdas, tolerance=tolerance)
        for survey in surveys
    ]


def time_at_equal_accuracy(solve, optima):
    """Return the seconds per fit of `solve`, and the proportion of accurate fits.

    Uses the loosest tolerance at which 95% of the fits are within `MAX_COEFFICIENT_ERROR` of
    `optima`. Fits that converge to another optimum are excluded from that 95%, but not from the
    returned proportion.
    """
    for tolerance in 10.0 ** -np.arange(3, 9):
        first_seconds, coefficients = measure_min_time(partial(solve, tolerance), 1)
        errors = np.abs(coefficients - optima.coefficients).max(axis=2)[
            optima.status == Status.CONVERGED
        ]
        if (errors[errors < 0.1] <= MAX_COEFFICIENT_ERROR).mean() >= 0.95:
            break
    seconds = (
        first_seconds
        if first_seconds > 3
        else min(first_seconds, measure_min_time(partial(solve, tolerance), 5)[0])
    )
    return seconds / optima.status.size, (errors <= MAX_COEFFICIENT_ERROR).mean()


def compare_solvers(workload, peer, solver, estimator, arrays, lambdas, target, l1_ratio=0.0):
    """Time ecostudy's `estimator` and the peer's `solver` at equal accuracy."""
    kernel = partial(fit_with_ecostudy, estimator, arrays, lambdas, l1_ratio)
    seconds, optima = measure_min_time(kernel)
    seconds_per_fit, accurate_proportion = time_at_equal_accuracy(
        lambda tolerance: kernel(tolerance).coefficients, optima
    )
    peer_seconds_per_fit, peer_accurate_proportion = time_at_equal_accuracy(
        partial(fit_with_peer, solver, arrays, lambdas), optima
    )
    agreement = (
        f"{accurate_proportion:.0%} and {peer_accurate_proportion:.0%} within 1e-5;"
        f" {peer_seconds_per_fit * optima.status.size / seconds:.1f}× at our default of 1e-7"
    )
    label = f"Kernel: {workload}, per fit"
    return BenchmarkRow(label, peer, seconds_per_fit, peer_seconds_per_fit, target, agreement)


def benchmark_grids():
    """Time the solvers over grids of penalties."""
    arrays = simulate_surveys()
    yield compare_solvers(
        "direct over the λ grid",
        SCIPY,
        reference.solve_lbfgs,
        solve_direct,
        arrays,
        LAMBDA_GRID,
        20,
    )
    yield compare_solvers(
        "EM to convergence over the λ grid",
        EM_LOOP,
        fit_reference_em,
        solve_squarem,
        arrays,
        LAMBDA_GRID,
        10,
    )
    elastic_net_case = "elastic net over a λ grid", f"{SCIPY}, split", reference.solve_split_lbfgs
    yield compare_solvers(*elastic_net_case, solve_direct, arrays, ELASTIC_NET_GRID, 5, 0.5)
    wide_arrays = simulate_surveys(5, covariates=60, sites=1000)
    yield compare_solvers(
        "direct, 60 covariates",
        SCIPY,
        reference.solve_lbfgs,
        solve_direct,
        wide_arrays,
        LAMBDA_GRID,
        4,
    )


def benchmark_shapes():
    """Time the solvers on designs other than the paper's."""
    for name, arrays, lambdas in [
        ("30 sites", simulate_surveys(sites=30), LAMBDA_GRID),
        ("20 visits", simulate_surveys(10, visits=20), LAMBDA_GRID),
        ("60% of 8 visits missing", simulate_surveys(10, visits=8, missing=0.6), LAMBDA_GRID),
        ("a single λ", simulate_surveys(), [(0.01, 0.01)]),
        (
            "boundary fits",
            simulate_surveys(10, occupancy_rate=0.85, detection_rate=0.2),
            LAMBDA_GRID,
        ),
        ("5 replicates", simulate_surveys(5), LAMBDA_GRID),
    ]:
        yield compare_solvers(
            f"direct, {name}", SCIPY, reference.solve_lbfgs, solve_direct, arrays, lambdas, 1
        )
        em_arrays = [array[:2] for array in arrays]
        yield compare_solvers(
            f"EM, {name}", EM_LOOP, fit_reference_em, solve_squarem, em_arrays, lambdas, 1
        )
