"""Benchmark `fit_occupancy` against unmarked, each from a data frame to the final result."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.occupancy import simulate_surveys
from benchmarks.timing import BenchmarkRow, measure_min_time, run_r_task
from ecostudy import fit_occupancy
from ecostudy.occupancy.survey.inference.pipeline import CV_LAMBDAS


def _prepare_fit(site_count, **options):
    """Return `fit_occupancy` bound to a simulated wide frame, and the same data as arrays for R."""
    x, w, y = (array[0] for array in simulate_surveys(1, sites=site_count))
    columns = {f"x{k}": x[:, k] for k in range(1, 9)} | {f"y.{t + 1}": y[:, t] for t in range(2)}
    columns |= {f"w{k}.{t + 1}": w[:, t, k] for k in range(1, 9) for t in range(2)}
    formulas = [" + ".join(f"{letter}{k}" for k in range(1, 9)) for letter in "xw"]
    fit_survey = partial(fit_occupancy, pd.DataFrame(columns), "y", *formulas, **options)
    return fit_survey, {"x": x, "w": w, "y": y}


def _build_row(workload, peer, seconds, r_result, target, describe_agreement):
    return BenchmarkRow(
        workload,
        peer,
        seconds,
        r_result and r_result["seconds"],
        target,
        r_result and describe_agreement(r_result),
    )


def _benchmark_fit(site_count, start_count, peer_start_count, target):
    """Time one fit with standard errors, and compare both with unmarked's."""
    fit_survey, arrays = _prepare_fit(site_count, starts=start_count)
    seconds, table = measure_min_time(lambda: fit_survey().coefficients, 30)
    values = table[["estimate", "standard_error"]].to_numpy().T
    return _build_row(
        f"`fit_occupancy`, {site_count:,} sites, starts={start_count}",
        "unmarked `occu`" + (f", from {peer_start_count} starts" if peer_start_count > 1 else ""),
        seconds,
        run_r_task("fit", starts=peer_start_count, **arrays),
        target,
        lambda r_result: (
            f"{r_result['engine']} engine, within {np.abs(r_result['value'] - values).max():.0e}"
        ),
    )


def benchmark_fits():
    yield _benchmark_fit(250, 1, 1, 5)
    yield _benchmark_fit(250, 10, 10, 5)
    yield _benchmark_fit(250, 10, 1, 5)._replace(
        workload="`fit_occupancy`, 250 sites, each with its defaults"
    )
    yield _benchmark_fit(100_000, 1, 1, 10)


def _compute_squared_error(fit):
    return np.nansum((fit.survey.observed - fit.fitted) ** 2)


def benchmark_refits():
    """Time cross-validation and the parametric bootstrap."""
    fit_survey, arrays = _prepare_fit(250, penalty=("cv", 1), folds=5, starts=1, standardise=False)
    yield _build_row(
        f"`fit_occupancy`, choosing among {len(CV_LAMBDAS)} λ in 5 folds",
        "`occuPEN_CV`",
        measure_min_time(lambda: fit_survey().coefficients)[0],
        run_r_task("cross_validate", lambdas=CV_LAMBDAS, **arrays),
        10,
        lambda _: "41 fits each; R at its default tolerance",
    )
    fit = _prepare_fit(250, starts=1)[0]()
    yield _build_row(
        "`parametric_bootstrap` of the squared error, 200 surveys",
        "`parboot`",
        measure_min_time(
            lambda: fit.parametric_bootstrap(_compute_squared_error, 200, progress=False)
        )[0],
        run_r_task("bootstrap", count=200, **arrays),
        10,
        lambda r_result: f"{r_result['engine']} engine, at its default tolerance",
    )
