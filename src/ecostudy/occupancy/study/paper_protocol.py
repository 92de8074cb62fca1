"""The paper's evaluation protocol, in which all training sets are scored on one test set.

The main summaries use an independent test set for each training set, so they do not estimate the
sampling variability of a printed value. Scoring 30 training sets on each of 30 test sets does.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.engine.results.store import Rows
from ecostudy.numerics.random_streams import Task
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.model.protocols import LinearModel, split_tiles
from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.occupancy.study.config.methods import Method
from ecostudy.occupancy.study.config.settings import PAPER_LAMBDAS, OccupancyConfig
from ecostudy.occupancy.study.generating_models import (
    RESAMPLES,
    TEST,
    build_generating_model,
    draw_surveys,
)
from ecostudy.occupancy.study.measures.classification import (
    compute_detection_shortfall,
    compute_occupancy_shortfall,
)
from ecostudy.occupancy.study.measures.measure import EvaluationContext
from ecostudy.papers.occupancy import REPLICATE_COUNT
from ecostudy.report.presentation import AS_WRITTEN
from ecostudy.typing import Array

ROLES = ("direct", "EM")
_INTERPRETATIONS: dict[str, dict[str, dict[str, object]]] = {
    AS_WRITTEN: {"direct": {"estimator": "direct"}, "EM": {"estimator": "em"}},
    "reconstructed": {
        "direct": {"estimator": "direct", "penalty_scale": "mean"},
        "EM": {"estimator": "em", "max_iterations": 10},
    },
}
_MEASURES = (
    "mse",
    *(f"{submodel}_{suffix}" for submodel in SUBMODELS for suffix in ("accuracy", "shortfall")),
)
_RESAMPLE_COUNT = 400
_TIE_TOLERANCE = 1e-9


class AccuracyComparison(NamedTuple):
    """The statistics behind the paper's conclusions about one submodel's accuracy."""

    win_count: Array  # the number of λ cells in which EM is the more accurate
    worst_shortfall: Array  # the larger of the methods' mean shortfalls from the Bayes rate
    sensitivity: Array  # the range of direct's accuracy over the cells, minus that of EM's


def match_interpretations(config: OccupancyConfig) -> dict[str, dict[str, str]]:
    """Find the interpretations of the paper for which `config` has both methods.

    Returns interpretation → role in `ROLES` → method name. Methods are matched by their options,
    not by name.
    """
    interpretations = {}
    for interpretation, roles in _INTERPRETATIONS.items():
        names = {
            role: method.name
            for role, definition in roles.items()
            for method in config.methods
            if method == Method.model_validate({"name": method.name, **definition})
        }
        if len(names) == len(roles):
            interpretations[interpretation] = names
    return interpretations


def has_paper_protocol(config: OccupancyConfig, replicate_count: int) -> bool:
    """Return whether the study has the paper's λ grid, measures and number of training sets."""
    if not set(_MEASURES) <= set(config.active_measures):
        return False
    lambdas: tuple[list[float], ...] = (
        sorted(config.lambda_occupancy),
        sorted(config.lambda_detection),
    )
    return lambdas == (PAPER_LAMBDAS, PAPER_LAMBDAS) and replicate_count >= REPLICATE_COUNT


def summarise_protocol(config: OccupancyConfig, rows: Rows) -> dict[str, pd.DataFrame]:
    """Compute `protocol_cells` and `protocol_comparisons`; empty without the paper's design."""
    keys = [setting.key for setting in rows.settings]
    if keys != [OccupancySetting().key] or not has_paper_protocol(config, rows.replicate_count):
        return {}
    task, arms = (
        Task(rows.settings[0], range(REPLICATE_COUNT), rows.seed),
        pd.DataFrame(config.arms),
    )
    stored = next(rows.iter_batches(0, REPLICATE_COUNT, {"estimates": "vector"}))["estimates"]
    estimates = stored.reshape(REPLICATE_COUNT, len(arms), -1)
    rng = task.stream(0, RESAMPLES)
    training_counts, test_counts = rng.multinomial(
        REPLICATE_COUNT, [1 / REPLICATE_COUNT] * REPLICATE_COUNT, (2, _RESAMPLE_COUNT)
    )
    cells, comparisons = [], []
    for interpretation, names in match_interpretations(config).items():
        arm_indices = np.concatenate(
            [np.flatnonzero(arms["method"] == names[role]) for role in ROLES]
        )
        frame = arms.iloc[arm_indices]
        for submodel, shortfalls in zip(
            SUBMODELS, _compute_shortfalls(task, estimates[:, arm_indices]), strict=True
        ):
            # (resamples of the training sets, test sets, arms): means under the paper's protocol.
            tables = np.tensordot(training_counts / REPLICATE_COUNT, shortfalls, 1)
            frame = frame.assign(**{f"{submodel}_shortfall_sd": tables.std(axis=(0, 1))})
            conclusions = _bootstrap_conclusions(
                shortfalls.mean(axis=0), tables, test_counts / REPLICATE_COUNT
            )
            comparisons.append({"reading": interpretation, "part": submodel, **conclusions})
        cells.append(frame)
    if not cells:
        return {}
    return {
        "protocol_cells": pd.concat(cells, ignore_index=True),
        "protocol_comparisons": pd.DataFrame(comparisons),
    }


def _compute_shortfalls(task: Task, estimates: Array) -> Array:
    """Compute the Bayes rate minus each fit's accuracy, on every test set.

    `estimates` has shape (training sets, arms, coefficients), and the result has shape (submodels,
    training sets, test sets, arms).
    """
    generating_model = build_generating_model(task.setting, {})
    shortfalls = np.empty((len(SUBMODELS), REPLICATE_COUNT, *estimates.shape[:2]))
    for replicate in task.replicates:
        test = draw_surveys(task, generating_model, [replicate], TEST)
        truth_context = EvaluationContext(generating_model.model, test, test)
        for row_slice, _ in split_tiles(REPLICATE_COUNT, estimates.shape[1], test.observed.size):
            evaluation = EvaluationContext(
                LinearModel(estimates[row_slice]), test, test, truth_context
            )
            shortfalls[:, replicate, row_slice] = (
                compute_occupancy_shortfall(evaluation),
                compute_detection_shortfall(evaluation),
            )
    return shortfalls.swapaxes(1, 2)


def compare_accuracy(shortfalls: Array) -> AccuracyComparison:
    """Compare the methods. The last axis of `shortfalls` holds direct's λ cells, then EM's."""
    direct, em = np.split(shortfalls, 2, axis=-1)
    return AccuracyComparison(
        win_count=(direct - em > _TIE_TOLERANCE).sum(axis=-1),
        worst_shortfall=np.maximum(direct.mean(axis=-1), em.mean(axis=-1)),
        sensitivity=np.ptp(direct, axis=-1) - np.ptp(em, axis=-1),
    )


def _bootstrap_conclusions(
    shortfalls: Array, resampled: Array, test_weights: Array
) -> dict[str, float]:
    """Compute the statistics of `compare_accuracy`, with bootstrap standard errors.

    `shortfalls` has shape (test sets, arms). `resampled` holds the same for each resample of the
    training sets, and `test_weights`, of shape (resamples, test sets), resamples the test sets.
    """
    # The win count depends on the noise of a single test set, so it is computed for each test set.
    win_counts = compare_accuracy(resampled).win_count
    pooled = compare_accuracy(shortfalls.mean(axis=0))
    bootstrapped = compare_accuracy(np.einsum("rt,rta->ra", test_weights, resampled))
    return {
        "wins": compare_accuracy(shortfalls).win_count.mean(),
        "wins_mcse": np.vecdot(test_weights, win_counts).std(),
        "wins_sd": win_counts.std(),
        "worst_shortfall": float(pooled.worst_shortfall),
        "worst_shortfall_mcse": bootstrapped.worst_shortfall.std(),
        "sensitivity": float(pooled.sensitivity),
        "sensitivity_mcse": bootstrapped.sensitivity.std(),
    }
