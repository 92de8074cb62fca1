"""Calibrate the profile interval of a curve's shape, and the MCSE of a VC dimension."""

from functools import partial
from typing import NamedTuple

import numpy as np

from calibration.results import (
    COVERAGE,
    NON_COVERAGE,
    compute_coverage,
    summarise_mean,
    summarise_se_ratio,
)
from ecostudy import vc_dimension
from ecostudy.population.model.family import Transitions
from ecostudy.population.model.nonlinear.curves import CURVES
from ecostudy.population.model.nonlinear.family import NonlinearModel
from ecostudy.population.model.nonlinear.shape_interval import compute_shape_interval


class CurveDesign(NamedTuple):
    """A nonlinear data-generating model, with N in units of the equilibrium size."""

    curve: str
    year_count: int
    a: float = 0.5
    power: float = 1.0  # θ, or Hassell's c
    initial_size: float = 1.0
    noise_sd: float = 0.1
    covariate_count: int = 0
    missing_count: int = 0

    @property
    def shape(self):
        return self.power if self.curve == "theta_logistic" else np.expm1(self.a / self.power)

    def compute_growth(self, size):
        if self.curve == "theta_logistic":
            return self.a * (1 - size**self.power)
        return self.a - self.power * np.log1p(self.shape * size)

    def draw_transitions(self, rng, series_count):
        """Simulate `series_count` series, and drop the same `missing_count` transitions of each."""
        x = rng.normal(size=(self.covariate_count, series_count, self.year_count))
        shocks = self.noise_sd * (rng.normal(size=(series_count, self.year_count)) + x.sum(axis=0))
        log_sizes = [np.full(series_count, np.log(self.initial_size))]
        for shock in shocks.T:
            log_sizes.append(log_sizes[-1] + self.compute_growth(np.exp(log_sizes[-1])) + shock)
        log_sizes = np.transpose(log_sizes)
        year_indices = np.sort(rng.permutation(self.year_count)[self.missing_count :])
        return Transitions(
            log_sizes[:, year_indices], x[..., year_indices], np.diff(log_sizes)[:, year_indices]
        )


DESIGNS = {
    "θ = 1, 20 years near equilibrium": CurveDesign("theta_logistic", 20),
    "θ = 0.3, 40 years near equilibrium": CurveDesign(
        "theta_logistic", 40, power=0.3, noise_sd=0.2
    ),
    "θ = 1, weak, 40 years near equilibrium": CurveDesign(
        "theta_logistic", 40, a=0.1, noise_sd=0.2
    ),
    "θ = 3, recovery, 20 years": CurveDesign("theta_logistic", 20, power=3, initial_size=0.1),
    "θ = 1, recovery, 8 years": CurveDesign("theta_logistic", 8, initial_size=0.1),
    "θ = 1, chaos, 30 years": CurveDesign("theta_logistic", 30, a=3, initial_size=0.5),
    "θ = 2, 2 covariates, 10 of 30 years missing": CurveDesign(
        "theta_logistic", 30, power=2, initial_size=0.2, covariate_count=2, missing_count=10
    ),
    "Hassell, 20 years near equilibrium": CurveDesign("hassell", 20, a=2, power=3),
    "Hassell, recovery, 20 years": CurveDesign("hassell", 20, a=2, power=3, initial_size=0.05),
    "Beverton–Holt, recovery, 20 years": CurveDesign("beverton_holt", 20, initial_size=0.1),
    "Beverton–Holt, 20 years near equilibrium": CurveDesign("beverton_holt", 20),
    "Beverton–Holt, weak, 20 years near equilibrium": CurveDesign("beverton_holt", 20, a=0.1),
    "Beverton–Holt, weak, 60 years near equilibrium": CurveDesign("beverton_holt", 60, a=0.05),
    "Beverton–Holt, random walk, 30 years": CurveDesign("beverton_holt", 30, a=0),
}


def calibrate_profile_interval(name, scale):
    """Measure the interval's coverage, and the non-coverage of shapes reported as determined."""
    design = DESIGNS[name]
    data = design.draw_transitions(np.random.default_rng(1), int(4000 * scale))
    model = NonlinearModel(CURVES[design.curve], tuple(range(design.covariate_count)))
    interval = compute_shape_interval(model.fit(data))
    # An open end of the interval is unbounded.
    lower = np.where(interval.open_below, 0, interval.lower)
    is_covered = compute_coverage(
        lower, np.where(interval.open_above, np.inf, interval.upper), design.shape
    )
    non_coverage = summarise_mean(
        "Shape: determined, and not covered", name, NON_COVERAGE, interval.determined > is_covered
    )
    return [
        summarise_mean("Shape: profile interval", name, COVERAGE, is_covered),
        non_coverage._replace(unreported_rate=1 - interval.determined.mean()),
    ]


def calibrate_dimension_mcse(name, scale):
    """Compare the MCSE of `vc_dimension` with the variation of its estimate over seeds."""
    dimensions = [vc_dimension(name, trials=200, seed=seed) for seed in range(int(100 * scale))]
    estimates, errors = (
        [dimension.estimate for dimension in dimensions],
        [dimension.mcse for dimension in dimensions],
    )
    return [
        summarise_se_ratio("`vc_dimension`: its error", f"{name}, 200 trials", estimates, errors)
    ]


TASKS = [
    *(partial(calibrate_profile_interval, name) for name in DESIGNS),
    *(
        partial(calibrate_dimension_mcse, name)
        for name in ("theta_logistic", "beverton_holt", "hassell_I")
    ),
]
