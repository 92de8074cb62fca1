"""Model selection criteria. Lower is better, and infinity means that a model cannot be scored.

Each criterion takes `empirical_risk` (the mean squared residual), `parameter_count`
(the number of coefficients) and `observation_count`. The first two are arrays that broadcast
together. In the formulas, q is the observation count and p is the parameter count divided by q.
"""

from collections.abc import Callable

import numpy as np

from ecostudy.population.model.family import CandidateFits
from ecostudy.typing import Array

Criterion = Callable[[Array, Array, int], Array]


def _divide_or_infinity(numerator: Array, denominator: Array) -> Array:
    """Divide where `denominator` is positive, and return infinity elsewhere."""
    is_positive = denominator > 0
    return np.where(is_positive, numerator / np.where(is_positive, denominator, 1.0), np.inf)


def _inflate_risk(empirical_risk: Array, factor: Array) -> Array:
    """Multiply the risk by `factor`. An infinite factor gives infinity even at zero risk."""
    is_infinite = np.isinf(factor)
    return empirical_risk * np.where(is_infinite, 1.0, factor) + np.where(is_infinite, np.inf, 0.0)


def compute_fpe(empirical_risk: Array, parameter_count: Array, observation_count: int) -> Array:
    """Compute Akaike's final prediction error: risk × (1 + p) / (1 − p)."""
    p = parameter_count / observation_count
    return _inflate_risk(empirical_risk, _divide_or_infinity(1 + p, 1 - p))


def compute_sic(empirical_risk: Array, parameter_count: Array, observation_count: int) -> Array:
    """Compute Schwarz's criterion in Corani and Gatto's form: risk × (1 + ½ ln q · p / (1 − p)).

    Its penalty is about half that of BIC.
    """
    p = parameter_count / observation_count
    return _inflate_risk(
        empirical_risk, 1 + _divide_or_infinity(0.5 * np.log(observation_count) * p, 1 - p)
    )


def compute_srm(empirical_risk: Array, parameter_count: Array, observation_count: int) -> Array:
    """Compute Vapnik's risk bound: risk / (1 − √(p − p ln p + ln q / (2q))).

    Here `parameter_count` is the VC dimension. The bound is infinite unless the denominator is
    positive.
    """
    p = np.minimum(parameter_count / observation_count, 1.0)
    denominator = 1 - np.sqrt(
        p - p * np.log(p) + np.log(observation_count) / (2 * observation_count)
    )
    return _inflate_risk(
        empirical_risk, _divide_or_infinity(np.ones_like(denominator), denominator)
    )


def _compute_deviance(
    empirical_risk: Array, parameter_count: Array, observation_count: int
) -> Array:
    """Compute −2 × the Gaussian log-likelihood, or infinity for a saturated model.

    The variance has a positive floor, so that exact fits are ranked by their parameter count.
    """
    variance = np.maximum(empirical_risk, np.finfo(float).tiny)
    saturation_penalty = np.where(parameter_count < observation_count, 0.0, np.inf)
    return observation_count * (np.log(2 * np.pi * variance) + 1) + saturation_penalty


def compute_aic(empirical_risk: Array, parameter_count: Array, observation_count: int) -> Array:
    """Compute AIC. As in R, the noise variance counts as a parameter, also in AICc and BIC."""
    return _compute_deviance(empirical_risk, parameter_count, observation_count) + 2 * (
        parameter_count + 1
    )


def compute_aicc(empirical_risk: Array, parameter_count: Array, observation_count: int) -> Array:
    """Compute AIC with the small-sample correction of Hurvich and Tsai (1989)."""
    k = parameter_count + 1
    correction = _divide_or_infinity(2 * k * (k + 1), observation_count - k - 1)
    return compute_aic(empirical_risk, parameter_count, observation_count) + correction


def compute_bic(empirical_risk: Array, parameter_count: Array, observation_count: int) -> Array:
    """Compute the Bayesian information criterion (Schwarz 1978)."""
    penalty = np.log(observation_count) * (parameter_count + 1)
    return _compute_deviance(empirical_risk, parameter_count, observation_count) + penalty


CRITERIA: dict[str, Criterion] = {
    "FPE": compute_fpe,
    "SIC": compute_sic,
    "SRM": compute_srm,
    "AIC": compute_aic,
    "AICc": compute_aicc,
    "BIC": compute_bic,
}
LEAVE_ONE_OUT = "LOO"  # scored from residuals, not from the empirical risk


def compute_inflation_factor(criterion: str, parameter_count: int, observation_count: int) -> float:
    """Compute the ratio of the risk that `criterion` estimates to the empirical risk.

    Unlike AIC, AICc and BIC themselves, the inflated risk is comparable across observation counts.
    """
    value = float(CRITERIA[criterion](np.ones(()), np.array(parameter_count), observation_count))
    if criterion in ("AIC", "AICc", "BIC"):
        return float(np.exp(value / observation_count - 1) / (2 * np.pi))
    return value


def score_fits(criterion: str, fits: CandidateFits, observation_count: int) -> Array:
    """Compute (candidates, series) scores by `criterion`: a key of `CRITERIA`, or "LOO"."""
    if criterion == LEAVE_ONE_OUT:
        assert fits.loo_risk is not None
        return fits.loo_risk
    complexity = fits.vc_dimension if criterion == "SRM" else fits.parameter_count
    return CRITERIA[criterion](fits.empirical_risk, complexity, observation_count)


def select_candidate(scores: Array, is_eligible: Array) -> Array:
    """Return the index along axis 0 of the eligible candidate with the lowest score.

    A tie selects the first. The index is −1 where every eligible score is NaN or +inf.
    """
    scores = np.where(is_eligible & ~np.isnan(scores), scores, np.inf)
    return np.where(scores.min(axis=0) < np.inf, scores.argmin(axis=0), -1)
