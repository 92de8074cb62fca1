"""Calibrate the intervals, the flexibility verdict and the fit test of splines and trees."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from calibration.results import (
    COVERAGE,
    REJECTION_RATE,
    compute_coverage,
    compute_rejection,
    summarise_mean,
    summarise_se_ratio,
)
from ecostudy import fit_occupancy
from ecostudy.occupancy.model.nonlinear_generators import compute_smooth_logits, compute_step_logits

DERIVED_PARAMETERS = [
    "mean_occupancy",
    "occupied_sites",
    "detection_per_visit",
    "detection_any_visit",
]


def compute_linear_logits(x, w):
    """Return occupancy and detection logits that are linear in the covariates."""
    return x[:, 1] - x[:, 2] + 0.5 * x[:, 3], w[..., 1] - 0.5 * w[..., 2]


class FlexibleDesign(NamedTuple):
    """A data-generating model for a survey, and the flexible `model` that is fitted to it."""

    model: str
    logit_function: object
    site_count: int
    covariate_count: int = 3
    visit_count: int = 3
    detection_shift: float = 0.0  # added to the detection logit
    missing_rate: float = 0.0
    has_factor: bool = False

    def draw_survey(self, rng):
        """Return a wide frame, and the true values of `DERIVED_PARAMETERS`."""
        x = rng.normal(size=(self.site_count, 1 + self.covariate_count))
        w = rng.normal(size=(self.site_count, self.visit_count, 1 + self.covariate_count))
        habitat = rng.choice(3, self.site_count, p=[0.6, 0.3, 0.1])
        occupancy, detection = self.logit_function(x, w)
        occupancy = expit(occupancy + self.has_factor * np.array([0, -1, 1])[habitat])
        detection = expit(detection + self.detection_shift)
        occupied = rng.random(self.site_count) < occupancy
        y = ((rng.random(detection.shape) < detection) & occupied[:, None]) * 1.0
        y[:, 1:][rng.random((self.site_count, self.visit_count - 1)) < self.missing_rate] = np.nan
        visit_mask = ~np.isnan(y)
        columns = {"habitat": np.array(list("abc"))[habitat]}
        for k in range(1, 1 + self.covariate_count):
            columns |= {f"x{k}": x[:, k]} | {
                f"w{k}.{t}": w[:, t, k] for t in range(self.visit_count)
            }
        frame = pd.DataFrame(columns).join(pd.DataFrame(y).add_prefix("y"))
        any_visit = 1 - (1 - detection * visit_mask).prod(axis=1)
        return frame, [
            occupancy.mean(),
            occupied.sum(),
            detection[visit_mask].mean(),
            any_visit.mean(),
        ]

    def fit(self, frame, seed):
        site_terms, visit_terms = (
            [f"{prefix}{k + 1}" for k in range(self.covariate_count)] for prefix in "xw"
        )
        formulas = " + ".join(site_terms + ["habitat"] * self.has_factor), " + ".join(visit_terms)
        return fit_occupancy(frame, "y", *formulas, model=self.model, seed=seed)


# A design's name seeds its random stream, so renaming it changes its results.
DESIGNS = {
    "trees, steps, 400 sites": FlexibleDesign("trees", compute_step_logits, 400, 5),
    "trees, steps, detection 0.2": FlexibleDesign(
        "trees", compute_step_logits, 250, 5, detection_shift=-1.7
    ),
    "splines, steps, 250 sites": FlexibleDesign("splines", compute_step_logits, 250, 5),
    "splines, smooth, a factor, visits missed": FlexibleDesign(
        "splines", compute_smooth_logits, 150, 3, 5, 0, 0.5, True
    ),
    "auto, linear, 60 sites": FlexibleDesign("auto", compute_linear_logits, 60),
    "trees, linear, 250 sites": FlexibleDesign("trees", compute_linear_logits, 250),
}


def calibrate_survey(name, scale):
    """Measure coverage and, for linear logits, the false-positive rate of `flexibility_helped`."""
    design, rng = DESIGNS[name], np.random.default_rng(list(name.encode()))
    is_covered, verdicts = [], []
    for seed in range(int(200 * scale)):
        frame, true_values = design.draw_survey(rng)
        fit = design.fit(frame, seed)
        table = fit.headline.loc[DERIVED_PARAMETERS]
        is_covered.append(compute_coverage(table["lower"], table["upper"], np.array(true_values)))
        if design.logit_function is compute_linear_logits:
            verdicts.append(fit.flexibility_helped)
    results = [summarise_mean("Flexible: worst headline number", name, COVERAGE, is_covered)]
    if verdicts:
        results.append(
            summarise_mean("Flexible: “flexibility helped”", name, REJECTION_RATE, verdicts)
        )
    return results


def calibrate_fit_test(model, scale):
    """Measure the type I error rate of the goodness-of-fit test."""
    design, rng = (
        FlexibleDesign(model, compute_smooth_logits, 150),
        np.random.default_rng(list(model.encode())),
    )
    fits = (design.fit(design.draw_survey(rng)[0], seed) for seed in range(int(200 * scale)))
    rejections = [compute_rejection(fit.fit_test(19).p_value) for fit in fits]
    return [
        summarise_mean(
            "Flexible: fit test", f"{model}, smooth, 150 sites", REJECTION_RATE, rejections
        )
    ]


def calibrate_score_errors(scale):
    """Compare the standard errors of log-score differences with their variation over surveys."""
    design, rng = FlexibleDesign("trees", compute_smooth_logits, 250), np.random.default_rng(0)
    fits = [design.fit(design.draw_survey(rng)[0], seed) for seed in range(int(100 * scale))]
    scores = np.array([fit.scores.iloc[1:, 1:].T for fit in fits]).swapaxes(0, 1)
    return [
        summarise_se_ratio("Flexible: error of a difference in score", "smooth, 250 sites", *scores)
    ]


TASKS = [
    *(partial(calibrate_survey, name) for name in DESIGNS),
    *(partial(calibrate_fit_test, model) for model in ("splines", "trees")),
    calibrate_score_errors,
]
