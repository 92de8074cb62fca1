"""Benchmark nonlinear and local population models against SciPy and an `lstsq` loop."""

import numpy as np

from benchmarks.timing import BenchmarkRow, measure_min_time
from ecostudy.population.model.local.family import LocalModel
from ecostudy.population.model.nonlinear.curves import CURVES
from ecostudy.population.model.nonlinear.family import NonlinearModel
from tests.reference import nonlinear_models as reference

_PEER_SERIES_COUNT = 100  # the peers are timed on only this many series


def _simulate_series(series_count, step_count, covariate_count=0):
    """Return simulated transitions, as a batch and as a list with an entry for each series."""
    data = reference.simulate_difficult_series(
        np.random.default_rng(1), series_count, step_count, covariate_count
    )
    return data, list(reference.iterate_series(data))


def _benchmark_curve(name, series_count, step_count, covariate_count, target):
    """Time a curve's fit. The peer gets one start, with its linear coefficients already fitted."""
    data, rows = _simulate_series(series_count, step_count, covariate_count)
    model, rows = (
        NonlinearModel(CURVES[name], tuple(range(covariate_count))),
        rows[:_PEER_SERIES_COUNT],
    )

    def fit_batch():
        fits = model.fit(data)
        return fits.residual_sum, fits.linear_coefficients

    seconds, (residual_sums, _) = measure_min_time(fit_batch, 20, 1)
    peer_seconds, peer_residual_sums = measure_min_time(
        lambda: np.array([reference.fit_with_scipy(name, *row) for row in rows]), 2, 1
    )
    return BenchmarkRow(
        f"Kernel: {name} fit, {_describe_design(series_count, step_count, covariate_count)}",
        "`least_squares`, analytic Jacobian",
        seconds / series_count,
        peer_seconds / len(rows),
        target,
        f"no worse on {np.mean(residual_sums[: len(rows)] <= peer_residual_sums * (1 + 1e-6)):.0%}",
    )


def _benchmark_local_model(criterion, series_count, step_count, covariate_count, target):
    """Time local model selection by `criterion`, with a one-step forecast."""
    data, rows = _simulate_series(series_count, step_count, covariate_count)
    model, rows = LocalModel(criterion, tuple(range(covariate_count))), rows[:_PEER_SERIES_COUNT]
    log_size, next_covariates = data.log_size[:, -1] + data.growth[:, -1], -data.covariates[..., 0]
    pairs = list(zip(rows, np.column_stack([np.exp(log_size), next_covariates.T]), strict=False))
    seconds, forecasts = measure_min_time(
        lambda: model.fit(data).predict_growth(log_size, next_covariates), 20, 1
    )
    peer_seconds, peer_forecasts = measure_min_time(
        lambda: [reference.forecast_local(criterion, *row, point)[0] for row, point in pairs]
    )
    return BenchmarkRow(
        f"Kernel: local selection by {criterion},"
        f" {_describe_design(series_count, step_count, covariate_count)}",
        "`lstsq` loop",
        seconds / series_count,
        peer_seconds / len(rows),
        target,
        f"forecasts within {np.abs(forecasts[: len(rows)] - peer_forecasts).max():.0e}",
    )


def _describe_design(series_count, step_count, covariate_count):
    covariate_text = f", {covariate_count} covariates" if covariate_count else ""
    unit = "per series" if series_count > 1 else "one series alone"
    return f"q = {step_count:,}{covariate_text}, {unit}"


def benchmark_kernels():
    for name in CURVES:
        yield _benchmark_curve(name, 4000, 50, 0, 200)
    for criterion in ("SRM", "LOO"):
        yield _benchmark_local_model(criterion, 4000, 50, 0, 200)


def benchmark_shapes():
    """Time the kernels on short series, long series, covariates and a single series."""
    for design in [(4000, 10, 0), (4000, 50, 2), (20, 1000, 0), (1, 40, 0)]:
        yield _benchmark_curve("theta_logistic", *design, 1)
        yield _benchmark_local_model("SRM", *design, 1)


def benchmark_optima():
    """Compare each curve's optimum with a bracketed search on 10,000 series.

    The series include chaotic ones and ones whose objective has a flat ridge.
    """
    data, rows = _simulate_series(10_000, 20)
    for name, curve in CURVES.items():
        seconds, fit = measure_min_time(lambda curve=curve: NonlinearModel(curve).fit(data))
        peer_seconds, peer_residual_sums = measure_min_time(
            lambda name=name: [reference.fit_multibracket(name, *row) for row in rows], 1
        )
        proportion = np.mean(fit.residual_sum <= np.multiply(peer_residual_sums, 1 + 1e-6))
        yield BenchmarkRow(
            f"Kernel: {name} best optimum, q = 20, per series",
            "`minimize_scalar` in five brackets",
            seconds / len(rows),
            peer_seconds / len(rows),
            1,
            f"no worse, to 1e-6, on {proportion:.2%} of {len(rows):,}",
        )
