"""A population model as a plug-in, both as a generator of series and as a candidate."""

import numpy as np

from ecostudy import Candidate


def allee_growth(size, covariates, setting):
    """Return Ricker growth with an Allee effect, which lowers growth at small sizes."""
    return setting.growth_rate + setting.density_effect * size - 10 / size


def _build_design(size):
    return np.column_stack([np.ones_like(size), size, 1 / size])


def _fit_allee(size, covariates, growth):
    """Fit one series by least squares, and return a function that predicts growth."""
    coefficients = np.linalg.lstsq(_build_design(size), growth)[0]
    return lambda size, covariates: _build_design(size) @ coefficients


allee = Candidate(_fit_allee, parameters=3, density_dependent=True, nests=["R"])
