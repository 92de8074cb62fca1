"""An occupancy estimator as a plug-in. It is called with one survey at a time."""

import numpy as np
from scipy.special import expit


def _fit_logistic_regression(design, response, penalty):
    """Return ridge-penalised coefficients after 25 Newton steps; the intercept is unpenalised."""
    ridge = np.full(design.shape[1], float(penalty))
    ridge[0] = 0
    coefficients = np.zeros(design.shape[1])
    for _ in range(25):
        probability = expit(design @ coefficients)
        hessian = (design.T * probability * (1 - probability)) @ design + np.diag(ridge)
        coefficients += np.linalg.solve(
            hessian, (response - probability) @ design - ridge * coefficients
        )
    return coefficients


def naive(site_design, visit_design, observed, lambda_occupancy, lambda_detection):
    """Fit two logistic regressions, treating a site without detections as unoccupied."""
    detected = (observed == 1).any(axis=1)
    visit_mask = detected[:, None] & ~np.isnan(observed)
    alpha = _fit_logistic_regression(site_design, detected, lambda_occupancy)
    beta = _fit_logistic_regression(
        visit_design[visit_mask], observed[visit_mask], lambda_detection
    )
    return np.concatenate([alpha, beta])
