"""Benchmark the Ricker kernels and `select_model` against `lstsq`, R and statsmodels."""

import numpy as np
import pandas as pd
from statsmodels.api import OLS

from benchmarks.timing import BenchmarkRow, measure_min_time, run_r_task
from ecostudy import run_study, select_model
from ecostudy.engine.design.config import rebuild_experiment
from ecostudy.engine.results.execute import split_chunks
from ecostudy.numerics.random_streams import Task, create_rng
from ecostudy.population.model.family import fit_candidates
from ecostudy.population.model.linear.ricker import LINEAR_FAMILY, RICKER_CANDIDATES
from ecostudy.population.study.config.settings import PAPER_GRID, RickerSetting
from ecostudy.population.study.messages import SeriesContexts
from ecostudy.population.study.run import draw_series, simulate_tasks
from ecostudy.population.study.selection import select_candidates
from tests.reference import solvers as reference

PAPER_EXPERIMENT = rebuild_experiment(
    "ricker", {"kind": "ricker", "grid": [{"model": [block["model"]]} for block in PAPER_GRID]}, 1
)


def _benchmark_selection(name, series_length, series_count, targets):
    """Time the fit of six candidates and the selection by three criteria.

    The peers are given their design matrices; ecostudy's time includes building them.
    """
    setting = RickerSetting(
        model="RI",
        growth_rate=1,
        density_effect=-0.01,
        covariate_effect=0.1,
        series_length=series_length,
    )
    tasks = [Task(setting, range(series_count), 7)]
    contexts = SeriesContexts(PAPER_EXPERIMENT.config, tasks)
    series = draw_series(PAPER_EXPERIMENT.config, tasks, contexts).transitions
    table = LINEAR_FAMILY.build_table(
        RICKER_CANDIDATES[-1].specification, series, series.log_size.max(axis=1)[:, None]
    )
    seconds, selected = measure_min_time(
        lambda: select_candidates(
            PAPER_EXPERIMENT.config,
            fit_candidates(RICKER_CANDIDATES, series),
            series_length,
            contexts,
        ),
        50,
    )
    r_result = run_r_task("ricker", table=table)
    peers = {
        "R `.lm.fit` loop": r_result and (r_result["seconds"], np.array(r_result["value"])),
        "`lstsq` loop": measure_min_time(lambda: reference.select_by_lstsq(table)),
    }
    for (peer, result), target in zip(peers.items(), targets, strict=True):
        agreement = result and f"{(result[1] == selected).mean():.1%} of choices equal"
        yield BenchmarkRow(
            f"Kernel: {name}, per series",
            peer,
            seconds / series_count,
            result and result[0] / series_count,
            target,
            agreement,
        )


def benchmark_kernels():
    """Time selection against the peers, and a complete replicate against its random draws."""
    yield from _benchmark_selection("Ricker fit and selection, q = 50", 50, 1500, (15, 40))
    task_batches = [
        [
            Task(PAPER_EXPERIMENT.settings[setting_index], replicates, 1)
            for setting_index, replicates in chunk
        ]
        for chunk in split_chunks(PAPER_EXPERIMENT, range(500))
    ]
    seconds, _ = measure_min_time(
        lambda: [simulate_tasks(PAPER_EXPERIMENT.config, tasks) for tasks in task_batches], 3, 10
    )
    rng, buffers = create_rng(1), {q: np.empty((500, 5 * q + 24)) for q in (10, 20, 50, 100)}
    rng_seconds, _ = measure_min_time(
        lambda: [
            rng.standard_normal(out=buffers[setting.series_length])
            for setting in PAPER_EXPERIMENT.settings
        ],
        3,
        10,
    )
    series_count = 500 * len(PAPER_EXPERIMENT.settings)
    yield BenchmarkRow(
        "Kernel: Ricker, simulation to scores, per series",
        "its random numbers alone",
        seconds / series_count,
        rng_seconds / series_count,
        3,
        is_upper_bound=True,
    )


def benchmark_study():
    """Time the simulation, selection, forecasts and summaries of one setting against an R loop."""
    grid = {"model": "RI", "initial_size": 100, "growth_rate": 1, "series_length": 50}
    grid |= {"covariate_effect": 0.1, "noise_sd": 0.1}
    for series_count, target in ((500, 1), (50_000, 10)):
        config = {"kind": "ricker", "replicates": series_count, "grid": grid}
        seconds, results = measure_min_time(
            lambda config=config: run_study(config, cores=1, progress=False)
        )
        r_result = run_r_task("ricker_study", count=series_count, length=50)
        rate = results["overall"].set_index("criterion").loc["SRM", "rate"]
        yield BenchmarkRow(
            f"`run_study`, {series_count:,} Ricker series",
            "an R loop with `.lm.fit`",
            seconds,
            r_result and r_result["seconds"],
            target,
            r_result and f"SRM recognises {rate:.1%} and {r_result['value'][2]:.1%}",
        )


def benchmark_shapes():
    """Time selection on short series, long series and small batches."""
    yield from _benchmark_selection("Ricker, q = 8", 8, 1500, (1, 1))
    yield from _benchmark_selection("Ricker, q = 2,000", 2000, 50, (1, 1))
    # The study batches replicates across settings, so one batch has 5 × 48 series.
    yield from _benchmark_selection("Ricker, 5 replicates of 48 settings", 50, 240, (1, 1))
    yield from _benchmark_selection("Ricker, 5 replicates of 1 setting", 50, 5, (1, 1))


def benchmark_census():
    """Time `select_model` against a statsmodels loop over the same candidates."""
    rng, names = create_rng(2), ["a", "b", "c", "d"]
    frame = pd.DataFrame(rng.normal(size=(41, 4)), columns=names)
    frame = frame.assign(year=range(41), N=np.exp(5 + rng.normal(0, 0.3, 41)))
    seconds, selection = measure_min_time(
        lambda: select_model(frame, covariates=names, marginality=False), 10
    )
    size, growth = frame["N"].to_numpy()[:-1], np.diff(np.log(frame["N"]))
    term_values = {
        "": np.ones(40),
        "N": size,
        "lnN": np.log(size),
        **{name: frame[name].to_numpy()[:-1] for name in names},
    }

    def score_with_statsmodels():
        scores = []
        for candidate in selection.candidate_set.candidates:
            design = np.column_stack(
                [
                    term_values[term.density] * term_values[term.covariate]
                    for term in candidate.columns
                ]
            )
            fit = OLS(growth, design).fit()
            leverage = (design * fit.model.pinv_wexog.T).sum(axis=1)
            scores.append((fit.ssr, fit.bic, np.mean((fit.resid / (1 - leverage)) ** 2)))
        return np.array(scores)

    peer_seconds, scores = measure_min_time(score_with_statsmodels)
    max_relative_error = np.abs(scores[:, 2] / selection.candidates["LOO"].sort_index() - 1).max()
    yield BenchmarkRow(
        f"`select_model`, {len(scores):,} candidates",
        "statsmodels loop",
        seconds,
        peer_seconds,
        20,
        f"leave-one-out within {max_relative_error:.0e}",
    )
