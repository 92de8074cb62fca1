"""Estimate the reliability of the ranking by repeating it on simulated series."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from ecostudy.numerics.batching import split_batches, track_batches
from ecostudy.population.census.selection.candidate_set import RANKING_CRITERIA
from ecostudy.population.census.selection.fitted_model import FittedModel
from ecostudy.population.census.selection.trajectories import MAX_LOG_SIZE
from ecostudy.population.model.criteria import select_candidate
from ecostudy.typing import Array

_MAX_FAILURE_RATE = 0.05  # above this proportion of failed series, the conclusion is a warning


class CensusCheck(NamedTuple):
    """The simulated performance of each criterion, as `CensusAnalysis.check` returns it.

    Attributes
    ----------
    table : DataFrame
        One row per generating model (`truth`) and `criterion`. `recovered` is the proportion of
        series in which the criterion chooses that model, and `density_dependent` the proportion of
        ranked series in which it chooses density dependence. Each has a Monte Carlo standard error.
    conclusion : str
        An interpretation for the analysis's own criterion.
    """

    table: pd.DataFrame
    conclusion: str


def simulate_selection_performance(
    generating_models: list[FittedModel],
    criterion: str,
    rng: Generator,
    simulation_count: int,
    show_progress: bool,
) -> CensusCheck:
    """Rank the candidates on `simulation_count` series from each of `generating_models`.

    The first generating model is the chosen candidate, and at least one is density-independent. A
    series that cannot be ranked counts as failed and as not recovered.
    """
    census, candidate_set = generating_models[0].census, generating_models[0].candidate_set
    is_density_dependent = candidate_set.is_density_dependent
    choices_by_model: list[list[Array]] = [[] for _ in generating_models]
    batch_size = min(200, 200_000 // max(len(census.years), len(is_density_dependent)))
    batches = split_batches(simulation_count, batch_size)
    for batch in track_batches(batches, "Checking" if show_progress else None):
        for model, batch_choices in zip(generating_models, choices_by_model, strict=True):
            series = model.simulate_series(rng, batch.stop - batch.start)
            # A series that went extinct or overflowed cannot be ranked.
            is_finite = (np.abs(series.log_size + series.growth) < MAX_LOG_SIZE).all(axis=1)
            scores = candidate_set.score_candidates(series)
            is_eligible = is_finite & ~scores.has_positive_density_slope
            batch_choices.append(
                np.array(
                    [
                        select_candidate(values, is_eligible)
                        for values in scores.by_criterion.values()
                    ]
                )
            )
    rows = []
    for model, batch_choices in zip(generating_models, choices_by_model, strict=True):
        for name, choices in zip(RANKING_CRITERIA, np.hstack(batch_choices), strict=True):
            is_ranked = choices >= 0
            row: dict[str, Any] = {"truth": model.candidate.name, "criterion": name}
            row["truth_is_density_dependent"] = model.candidate.is_density_dependent
            outcomes = {
                "recovered": is_ranked & (candidate_set.names[choices] == model.candidate.name),
                "density_dependent": is_density_dependent[choices[is_ranked]],
            }
            for measure, outcome in outcomes.items():
                row |= {
                    measure: pd.Series(outcome).mean(),
                    f"{measure}_mcse": pd.Series(outcome).sem(),
                }
            rows.append({**row, "simulations": simulation_count, "failed": int((~is_ranked).sum())})
    table = pd.DataFrame(rows)
    return CensusCheck(
        table, _describe_conclusion(table[table["criterion"] == criterion], criterion)
    )


def _describe_conclusion(rows: pd.DataFrame, criterion: str) -> str:
    """Describe the recovery rate and the false-positive rate in the `rows` of one `criterion`."""
    chosen_row, null_row = rows.iloc[0], rows[~rows["truth_is_density_dependent"]].iloc[0]
    for row in (chosen_row, null_row):
        if row["failed"] > _MAX_FAILURE_RATE * row["simulations"]:
            return (
                f"If '{row['truth']}' were true, {row['failed']:,} of {row['simulations']:,}"
                " censuses like this one would die out, overflow or leave no candidate to choose."
                " Do not rely on that model, or on the ranking."
            )
    recovery_remark = (
        "the choice of terms is fairly reliable"
        if chosen_row["recovered"] >= 0.8
        else "hold the exact choice of terms lightly"
    )
    false_positive_remark = (
        "so the ranking alone is not evidence of density dependence"
        if null_row["density_dependent"] > 0.05
        else "so a false alarm is unlikely"
    )
    return (
        f"If '{chosen_row['truth']}' were true, {criterion} would recover it from"
        f" {chosen_row['recovered']:.0%} of censuses like this one: {recovery_remark}. With no"
        f" density dependence ('{null_row['truth']}'), {criterion} would still find some in"
        f" {null_row['density_dependent']:.0%}, {false_positive_remark}."
    )
