"""Calibrate the tests, intervals and forecasts of `select_model` on simulated censuses."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.results import (
    COVERAGE,
    MEAN_RATIO,
    NON_COVERAGE,
    REJECTION_RATE,
    compute_coverage,
    compute_rejection,
    summarise_mean,
    summarise_se_ratio,
)
from ecostudy import select_model

HORIZON = 10
TERMS = ["Intercept", "N", "lnN", "N[t-1]", "lnN[t-1]", "x0", "x1"]
TRAJECTORY_COUNT = 200  # simulated for each census's true probability of quasi-extinction


class CensusDesign(NamedTuple):
    """A data-generating model for a census, and the options of its analysis.

    Expected log growth is a + b·N^theta + delayed_effect·N[t-1] + covariate_effect·x, where N is
    the post-harvest population size.
    """

    year_count: int
    a: float = 0.0
    b: float = 0.0
    covariate_effect: float = 0.0  # of the first covariate
    covariate_count: int = 0
    noise_sd: float = 0.2
    initial_size: float = 100.0
    missing_count: int = 0
    criterion: str = "SRM"
    delayed_effect: float = 0.0
    theta: float = 1.0
    harvest_rate: float = 0.0  # the mean proportion removed after each count
    options: dict | None = None  # of the analysis
    threshold_ratio: float = 0.7  # the quasi-extinction threshold over the last count

    def compute_growth(self, size, previous_size, covariate):
        return (
            self.a
            + self.b * size**self.theta
            + self.delayed_effect * previous_size
            + self.covariate_effect * covariate
        )

    def simulate_counts(self, rng, initial_count, previous_size, covariates):
        """Return the counts from `initial_count` on, and the removals after all but the last."""
        counts, removals = [initial_count], []
        for covariate in covariates:
            harvest_rate = (
                self.harvest_rate * rng.uniform(0, 2, np.shape(initial_count))
                if self.harvest_rate
                else 0
            )
            removals.append(harvest_rate * counts[-1])
            size = counts[-1] - removals[-1]
            noise = self.noise_sd * rng.normal(size=np.shape(initial_count))
            counts.append(
                size * np.exp(self.compute_growth(size, previous_size, covariate) + noise)
            )
            previous_size = size
        return np.array(counts), np.array(removals)

    def draw_census(self, rng):
        """Return a census, and the counts of the following `HORIZON` years.

        The column `postharvest` is for computing true values; the analysis does not read it.
        """
        x = rng.normal(size=(self.year_count + HORIZON, max(1, self.covariate_count)))
        sizes, removals = self.simulate_counts(rng, self.initial_size, self.initial_size, x[:-1, 0])
        frame = pd.DataFrame(x[: self.year_count, : self.covariate_count]).add_prefix("x")
        frame = frame.assign(year=range(self.year_count), N=sizes[: self.year_count])
        frame = frame.assign(
            cull=removals[: self.year_count], postharvest=frame["N"] - removals[: self.year_count]
        )
        frame.loc[1 + rng.choice(self.year_count - 2, self.missing_count, replace=False), "N"] = (
            np.nan
        )
        return frame, sizes[self.year_count :]

    def build_fitted_rows(self, frame, selection):
        """Return the terms' variables and the true expected growth in the fitted years."""
        sizes = {
            "N": frame["postharvest"],
            "N[t-1]": frame["postharvest"].shift(fill_value=self.initial_size),
        }
        sizes["N[t-2]"] = frame["postharvest"].shift(2)
        rows = frame.assign(
            Intercept=1.0,
            **sizes,
            **{f"ln{name}": np.log(values) for name, values in sizes.items()},
        )
        rows = rows.iloc[selection.census.start_indices]
        return rows.assign(growth=self.compute_growth(rows["N"], rows["N[t-1]"], rows.get("x0", 0)))

    def compute_derived_parameters(self, rows, at_count):
        """Return the true growth rate at `at_count`, and the true carrying capacity.

        If `at_count` is NaN, the rate is the mean growth over `rows`.
        """
        mean_covariate = np.mean(rows.get("x0", 0))
        rate = (
            rows["growth"].mean()
            if np.isnan(at_count)
            else self.compute_growth(at_count, at_count, mean_covariate)
        )
        density_strength = -self.b - self.delayed_effect
        intrinsic_rate = self.compute_growth(0, 0, mean_covariate)
        if density_strength > 0 and intrinsic_rate > 0:
            return rate, (intrinsic_rate / density_strength) ** (1 / self.theta)
        return rate, np.nan

    def simulate_quasi_extinction(self, rng, frame):
        """Return the true probability of quasi-extinction within `HORIZON` years of `frame`.

        The last year's covariate is known; later values are drawn.
        """
        last_row, covariates = frame.iloc[-1], rng.normal(size=(HORIZON, TRAJECTORY_COUNT))
        covariates[0] = last_row.get("x0", 0)
        growth = self.compute_growth(
            last_row["postharvest"], frame["postharvest"].iloc[-2], covariates[0]
        )
        next_counts = last_row["postharvest"] * np.exp(
            growth + self.noise_sd * rng.normal(size=TRAJECTORY_COUNT)
        )
        counts, _ = self.simulate_counts(rng, next_counts, last_row["postharvest"], covariates[1:])
        return np.mean(counts.min(axis=0) < self.threshold_ratio * last_row["N"])

    def analyse_census(self, frame, **options):
        names = [name for name in frame if name.startswith("x")]
        options |= (self.options or {}) | ({"harvest": "cull"} if self.harvest_rate else {})
        return select_model(frame, covariates=names, criterion=self.criterion, **options)


def compute_target_coefficients(rows, terms):
    """Return the least-squares coefficients of `terms` for the true expected growth in `rows`.

    They equal the true coefficients if the selected model contains the generating model.
    """
    columns = np.column_stack([rows[term.split(":")].prod(axis=1) for term in terms])
    return np.linalg.lstsq(columns, rows["growth"])[0]


# A design's name seeds its random stream, so renaming it changes its results.
DENSITY_INDEPENDENT_DESIGNS = {
    "random walk, 30 years": CensusDesign(30),
    "random walk, 1 of 30 years missing": CensusDesign(30, missing_count=1),
    "random walk, 5 of 30 years missing": CensusDesign(30, missing_count=5),
    "random walk, 15 of 50 years missing": CensusDesign(50, missing_count=15),
    "random walk, 10 years": CensusDesign(10),
    "steady growth, 20 years": CensusDesign(20, a=0.1, noise_sd=0.1),
    "steady decline, 3 of 25 years missing": CensusDesign(25, a=-0.05, missing_count=3),
    "random walk, a fifth removed, 2 of 25 years missing": CensusDesign(
        25, a=0.23, missing_count=2, harvest_rate=0.2
    ),
}
DELAY, NONLINEAR = {"delay": 2}, {"nonlinear": True}
LINEAR_DESIGNS = {
    "strong regulation, 30 years": CensusDesign(30, 1, -0.01, 0.1, 1, noise_sd=0.15),
    "weak regulation, 30 years, gaps": CensusDesign(
        30, 0.1, -0.001, covariate_count=1, missing_count=3
    ),
    "middling regulation, 20 years, FPE": CensusDesign(20, 0.3, -0.003, 0.1, 2, criterion="FPE"),
    "recovery from few, 20 years": CensusDesign(20, 0.25, -0.0025, noise_sd=0.1, initial_size=8),
    "random walk, 30 years, FPE": CensusDesign(30, criterion="FPE"),
    "random walk, 12 years": CensusDesign(12),
    "random walk, 3 idle covariates": CensusDesign(20, a=0.03, covariate_count=3),
    "steady decline, 20 years": CensusDesign(20, a=-0.05, noise_sd=0.15, threshold_ratio=0.5),
    "cycles, 40 years, gaps, `--delay 2`": CensusDesign(
        40, 0.9, -0.001, missing_count=3, delayed_effect=-0.008, options=DELAY
    ),
    "random walk, 25 years, `--delay 2`": CensusDesign(25, options=DELAY),
    "a fifth removed, 25 years, gaps": CensusDesign(
        25, 0.6, -0.004, 0.1, 1, 0.1, missing_count=2, harvest_rate=0.2
    ),
}
NONLINEAR_DESIGNS = {
    "θ = 3, recovery from few, 30 years": CensusDesign(
        30,
        0.4,
        -4e-7,
        noise_sd=0.08,
        initial_size=8,
        theta=3,
        options=NONLINEAR,
        threshold_ratio=0.85,
    ),
    "θ = 1 near equilibrium, 20 years, gaps": CensusDesign(
        20, 0.8, -0.008, 0.1, 1, 0.15, missing_count=2, options=NONLINEAR
    ),
    "θ = 4 near equilibrium, 40 years, LOO": CensusDesign(
        40, 0.4, -4e-9, noise_sd=0.15, criterion="LOO", theta=4, options=NONLINEAR
    ),
    "random walk, 20 years, `--nonlinear`": CensusDesign(20, options=NONLINEAR),
}


def calibrate_density_test(name, scale):
    """Measure the type I error rate of the Dennis–Taper test."""
    design, rng = DENSITY_INDEPENDENT_DESIGNS[name], np.random.default_rng(list(name.encode()))
    p_values = [
        design.analyse_census(
            design.draw_census(rng)[0], bootstrap=199, seed=seed
        ).density_test.p_value
        for seed in range(int(2000 * scale))
    ]
    return [
        summarise_mean(
            "Census: Dennis–Taper test",
            name,
            REJECTION_RATE,
            list(map(compute_rejection, p_values)),
        )
    ]


def calibrate_after_selection(name, scale):
    """Measure the intervals, diagnostics and forecasts of the selected model."""
    design = (LINEAR_DESIGNS | NONLINEAR_DESIGNS)[name]
    rng, trajectory_rng = (np.random.default_rng([*name.encode(), *suffix]) for suffix in ([], [1]))
    outcomes = defaultdict(list)
    for seed in range(int((200 if name in NONLINEAR_DESIGNS else 600) * scale)):
        frame, future_counts = design.draw_census(rng)
        threshold = design.threshold_ratio * frame["N"].iloc[-1]
        selection = design.analyse_census(
            frame, horizon=HORIZON, quasi_extinction=threshold, seed=seed
        )
        table = selection.forecast.reindex(range(HORIZON))
        outcomes["forecast"].append(
            compute_coverage(table["lower"], table["upper"], future_counts)[[0, 4, 9]]
        )
        outcomes["estimated_risk"].append(selection.quasi_extinction["probability"].iloc[-1])
        outcomes["true_risk"].append(design.simulate_quasi_extinction(trajectory_rng, frame))
        outcomes["residuals"].append(compute_rejection(selection.residual_test.p_value))
        outcomes["influence"].append(bool(selection.influence.years))
        rows = design.build_fitted_rows(frame, selection)
        rate, capacity = selection.growth_rate, selection.carrying_capacity
        true_values = design.compute_derived_parameters(rows, rate.at_count)
        outcomes["rate"].append(compute_coverage(rate.lower, rate.upper, true_values[0]))
        outcomes["capacity"].append(
            compute_coverage(capacity.lower, capacity.upper, true_values[1])
        )
        if name not in NONLINEAR_DESIGNS:
            table = selection.coefficients.set_index("term")
            is_covered = compute_coverage(
                table["lower"], table["upper"], compute_target_coefficients(rows, table.index)
            )
            outcomes["terms"].append(
                pd.Series(is_covered == 0, table.index).reindex(TERMS, fill_value=False)
            )
        elif design.b:
            shape = selection.model("theta_logistic" + " + x0" * design.covariate_count).shape
            outcomes["shape"].append(compute_coverage(shape.lower, shape.upper, design.theta))
    results = [
        summarise_mean(
            "Census: forecast, worst of years 1, 5 and 10", name, COVERAGE, outcomes["forecast"]
        ),
        _summarise_non_coverage("Census: growth rate", name, outcomes["rate"]),
        _summarise_non_coverage("Census: carrying capacity", name, outcomes["capacity"]),
        summarise_mean("Census: residual test", name, REJECTION_RATE, outcomes["residuals"]),
        summarise_mean("Census: influential year", name, REJECTION_RATE, outcomes["influence"]),
        _summarise_mean_ratio(
            "Census: quasi-extinction by year 10",
            name,
            outcomes["estimated_risk"],
            outcomes["true_risk"],
        ),
    ]
    if outcomes["terms"]:
        quantity = "Census: worst coefficient after selection"
        results.append(summarise_mean(quantity, name, NON_COVERAGE, outcomes["terms"]))
    if outcomes["shape"]:
        results.append(
            summarise_mean("Census: profile interval of θ", name, COVERAGE, outcomes["shape"])
        )
    return results


def calibrate_trend_forecast(scale):
    """Measure forecast coverage when growth declines linearly with the year.

    The covariate is the year, standardised and rounded.
    """
    name, year_count = "growth falls with the year, 25 years, gaps", 25
    rng, is_covered = np.random.default_rng(list(name.encode())), []
    years = np.arange(year_count + HORIZON)
    for seed in range(int(600 * scale)):
        growth = 0.18 - 0.015 * years[:-1] + rng.normal(0, 0.05, len(years) - 1)
        counts = 300 * np.exp(np.r_[0, growth.cumsum()])
        frame = pd.DataFrame({"year": years, "N": counts, "time": ((years - 12) / 7.36).round(2)})
        frame = frame[:year_count].drop(1 + rng.choice(year_count - 2, 2, replace=False))
        table = select_model(frame, covariates="time", horizon=HORIZON, seed=seed).forecast
        table = table.reindex(range(HORIZON))
        is_covered.append(
            compute_coverage(table["lower"], table["upper"], counts[year_count:])[[0, 4, 9]]
        )
    return [
        summarise_mean("Census: forecast, worst of years 1, 5 and 10", name, COVERAGE, is_covered)
    ]


def _summarise_non_coverage(quantity, design, is_covered):
    """Return unconditional non-coverage: an unreported interval does not count as a failure."""
    result = summarise_mean(quantity, design, NON_COVERAGE, np.equal(is_covered, 0))
    return result._replace(unreported_rate=np.isnan(is_covered).mean())


def _summarise_mean_ratio(quantity, design, estimates, true_values):
    """Return the ratio of the two means, with its delta-method standard error."""
    ratio = np.mean(estimates) / np.mean(true_values)
    linearised = ratio + (estimates - ratio * np.array(true_values)) / np.mean(true_values)
    return summarise_mean(quantity, design, MEAN_RATIO, linearised)


def calibrate_quasi_extinction_mcse(scale):
    """Compare the quasi-extinction probability's MCSE with its variation over seeds."""
    name = "weak regulation, 30 years, gaps"
    design = LINEAR_DESIGNS[name]
    frame = design.draw_census(np.random.default_rng(1))[0]
    threshold = design.threshold_ratio * frame["N"].iloc[-1]
    tables = [
        design.analyse_census(frame, quasi_extinction=threshold, seed=seed).quasi_extinction
        for seed in range(int(200 * scale))
    ]
    estimates, errors = ([table[key] for table in tables] for key in ("probability", "mcse"))
    return [
        summarise_se_ratio(
            "Census: error of the quasi-extinction probability", name, estimates, errors
        )
    ]


def calibrate_check_mcse(scale):
    """Compare the MCSEs of `--check` with the variation of its rates over seeds."""
    name = "weak regulation, 30 years, gaps"
    design = LINEAR_DESIGNS[name]
    frame = design.draw_census(np.random.default_rng(1))[0]
    tables = [
        design.analyse_census(frame, seed=seed).check(100, progress=False).table
        for seed in range(int(200 * scale))
    ]
    return [
        summarise_se_ratio(
            "Census `--check`: errors of its rates",
            name,
            [table[["recovered", "density_dependent"]] for table in tables],
            [table[["recovered_mcse", "density_dependent_mcse"]] for table in tables],
        )
    ]


TASKS = [
    *(partial(calibrate_density_test, name) for name in DENSITY_INDEPENDENT_DESIGNS),
    *(partial(calibrate_after_selection, name) for name in LINEAR_DESIGNS | NONLINEAR_DESIGNS),
    calibrate_trend_forecast,
    calibrate_quasi_extinction_mcse,
    calibrate_check_mcse,
]
