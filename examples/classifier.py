"""An estimator with no coefficients, which ignores imperfect detection."""

import numpy as np

from ecostudy import Estimate


def neighbours(site_design, visit_design, observed, lambda_occupancy, lambda_detection):
    """Predict occupancy as the smoothed proportion of the nearest sites with a detection.

    `lambda_occupancy` is the number of neighbours, so that cross-validation can tune it.
    """
    detected, neighbour_count = (observed == 1).any(axis=1), round(lambda_occupancy)

    def predict(new_sites, new_visits):
        distance = np.linalg.norm(new_sites[:, None] - site_design, axis=2)
        nearest = distance.argsort(axis=1)[:, :neighbour_count]
        return (detected[nearest].sum(axis=1) + 0.5) / (nearest.shape[1] + 1), None

    return Estimate(predict=predict)
