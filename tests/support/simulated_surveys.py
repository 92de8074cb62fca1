"""Simulated surveys for the tests of the occupancy model."""

import numpy as np

from ecostudy.occupancy.model.protocols import LinearModel
from ecostudy.occupancy.model.simulate import draw_survey_from_model


def draw_survey(rng, alpha, beta, site_count, visit_count, correlation=0.0, missing=0.0):
    """Draw one survey with occupancy coefficients `alpha` and detection coefficients `beta`."""
    model = LinearModel(np.concatenate([alpha, beta])[None, None])
    return draw_survey_from_model(
        rng, model, (len(alpha), len(beta)), (site_count, visit_count), correlation, missing
    )
