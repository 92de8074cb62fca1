"""Dennis and Taper's (1994) parametric bootstrap test of density dependence."""

from typing import NamedTuple

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.numerics.random_streams import create_rng
from ecostudy.population.census.data.census import Census
from ecostudy.population.census.selection.candidate_set import CandidateSet
from ecostudy.population.census.selection.candidates import CensusCandidate
from ecostudy.population.census.selection.fitted_model import DENNIS_TAPER_STREAM, FittedModel
from ecostudy.population.model.family import Transitions
from ecostudy.typing import Array


class DensityTest(NamedTuple):
    """The result of the Dennis–Taper test. It is NaN if all transitions start from one count."""

    statistic: float  # the t value of b in growth = a + b·N
    p_value: float  # one-sided, against b < 0
    simulations: int  # the number of simulated series
    failed: int  # the number of those whose statistic is undefined


def _compute_t_values(series: Transitions) -> Array:
    """Compute the t value of b in growth = a + b·N for each series; NaN if N is constant."""
    log_size, _, growth = series
    with np.errstate(all="ignore"):
        size = log_size - log_size.max(axis=1, keepdims=True)
        np.exp(size, out=size)
        size -= size.mean(axis=1, keepdims=True)
        growth = growth - growth.mean(axis=1, keepdims=True)
        cross_product, size_sum_squares, growth_sum_squares = (
            np.einsum("st,st->s", *pair)
            for pair in ((size, growth), (size, size), (growth, growth))
        )
        unexplained = np.maximum(size_sum_squares * growth_sum_squares - cross_product**2, 0)
        return cross_product * np.sqrt((growth.shape[1] - 2) / unexplained)


def run_dennis_taper_test(census: Census, seed: int, simulation_count: int) -> DensityTest:
    """Test density dependence against random walks with the census's drift, noise and gaps.

    The p-value is from a parametric bootstrap of `simulation_count` series. See Dennis and Taper
    (1994), "Density dependence in time series observations of natural populations: estimation and
    testing", Ecological Monographs 64, 205–224.
    """
    null_model = FittedModel(
        census,
        CandidateSet([], census.covariate_names, delay=census.delay),
        CensusCandidate(()),
        seed,
    )
    rng = create_rng(seed, DENNIS_TAPER_STREAM)
    observed = _compute_t_values(census.transitions)[0]
    batches = split_batches(simulation_count, 1_000_000 // len(census.years))
    simulated = np.concatenate(
        [
            _compute_t_values(null_model.simulate_series(rng, batch.stop - batch.start))
            for batch in batches
        ]
    )
    failure_count = int(np.isnan(simulated).sum())
    p_value = (1 + (simulated <= observed).sum()) / (1 + simulation_count - failure_count)
    return DensityTest(
        float(observed),
        float(np.nan if np.isnan(observed) else p_value),
        simulation_count,
        failure_count,
    )
