"""Data-generating models that no logit-linear model can represent.

Each is a `Predictor`. Column 0 of each design is the intercept.
"""

from typing import NamedTuple

import numpy as np

from ecostudy.occupancy.model.predictors import Predictor
from ecostudy.typing import Array


class NonlinearGenerator(NamedTuple):
    """A built-in nonlinear data-generating model."""

    predictor: Predictor
    covariate_count: int  # that it uses, per submodel
    description: str


def compute_step_logits(site_design: Array, visit_design: Array) -> tuple[Array, Array]:
    """Compute logits with a threshold, an optimum, an interaction and a linear term."""
    x, w = site_design.T, np.moveaxis(visit_design, 2, 0)
    occupancy = -1.7 + 2 * (x[1] > 0.3) + 2.5 * np.exp(-(x[2] ** 2)) + x[3] * x[4] + 0.5 * x[5]
    interaction = (w[3] > 0) & (w[4] > 0)
    detection = -0.7 - 1.5 * (w[1] > 0) + 2 * np.exp(-(w[2] ** 2)) + 1.5 * interaction + 0.4 * w[5]
    return occupancy, detection


def compute_smooth_logits(site_design: Array, visit_design: Array) -> tuple[Array, Array]:
    """Compute additive logits with a quadratic, a sine or tanh, and a linear term."""
    x, w = site_design.T, np.moveaxis(visit_design, 2, 0)
    occupancy = 1.2 - x[1] ** 2 + 1.2 * np.sin(1.5 * x[2]) + 0.5 * x[3]
    detection = 0.8 - 0.6 * w[1] ** 2 + np.tanh(2 * w[2]) + 0.4 * w[3]
    return occupancy, detection


NONLINEAR_GENERATORS = {
    "steps": NonlinearGenerator(
        compute_step_logits, 5, "a threshold, an optimum, an interaction and a slope"
    ),
    "smooth": NonlinearGenerator(
        compute_smooth_logits, 3, "an optimum, a wave or a plateau, and a slope"
    ),
}
