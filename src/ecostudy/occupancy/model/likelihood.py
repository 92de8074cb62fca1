"""The single-season occupancy likelihood (MacKenzie et al. 2002), as a function of logits.

Linear, spline and tree models all use it. A site is occupied with probability ψ. A visit detects
the species with probability p at an occupied site, and never at an unoccupied one. With y the
outcome of each visit, a site's likelihood is

    ψ · Π p^y (1 − p)^(1 − y)  +  (1 − ψ) · [no detection].

Arrays have shape (surveys, fits, sites) or (surveys, fits, visits, sites): the longest axis is
last.
"""

from typing import NamedTuple

import numpy as np

from ecostudy.typing import Array

SUBMODELS = ("occupancy", "detection")
MAX_VISITS = 500  # keeps 2 ** (missing visits) and its inverse well within the float range
MAX_CELLS = 200_000_000  # entries in one survey's design matrices: 1.6 GB
# By item size (float64, float32). A smaller product may have lost precision to underflow.
_UNDERFLOW_THRESHOLDS = {8: 1e-140, 4: 1e-17}


class Logits(NamedTuple):
    """Linear predictors of the two submodels. Occupancy has shape (surveys, fits, sites)."""

    occupancy: Array
    detection: Array  # (surveys, fits, visits, sites); NaN for a model without detection


class Histories(NamedTuple):
    """Summaries of each site's detection history, with shape (surveys, 1, sites)."""

    undetected: Array  # 1.0 where no visit detected the species
    missed_factor: Array  # 2 ** (missing visits): cancels the factor ½ of each missing visit

    @classmethod
    def from_observed(cls, observed: Array) -> Histories:
        """Summarise `observed`, which is (surveys, sites, visits): 0, 1, or NaN if missing."""
        visit_ones = np.ones(observed.shape[2])
        undetected = (observed > 0) @ visit_ones == 0
        return cls(undetected[:, None] * 1.0, np.exp2(np.isnan(observed) @ visit_ones)[:, None])


class SiteTerms(NamedTuple):
    """Each site's log-likelihood, and the probabilities that give its derivatives.

    The derivative with respect to a site's logit is posterior − occupancy. The derivative with
    respect to a visit's logit is (2y − 1) · posterior · absolute_residual.
    """

    log_likelihood: Array
    posterior: Array  # P(occupied | detections)
    occupancy: Array
    absolute_residual: Array  # |y − p| per visit: 1 − P(recorded outcome | occupied)


def compute_likelihood(observed: Array, logits: Logits) -> SiteTerms:
    """Compute the site terms for (surveys, sites, visits) detections, without modifying inputs."""
    sign = np.nan_to_num(2 * observed - 1).mT[:, None]
    negative_outcome_logits = np.zeros(np.broadcast_shapes(sign.shape, logits.detection.shape))
    np.multiply(logits.detection, -sign, out=negative_outcome_logits, where=sign != 0)
    occupancy = np.broadcast_to(logits.occupancy, negative_outcome_logits[:, :, 0].shape)
    with np.errstate(all="ignore"):
        return compute_site_terms(
            Histories.from_observed(observed), -occupancy, negative_outcome_logits
        )


def compute_site_terms(
    histories: Histories,
    negative_occupancy_logits: Array,
    negative_outcome_logits: Array,
    posterior: Array | None = None,
    with_value: bool = True,
) -> SiteTerms:
    """Compute the site terms from negated logits, overwriting both arrays of logits.

    `negative_occupancy_logits` is −logit ψ, with shape (surveys, fits, sites).
    `negative_outcome_logits` is −(2y − 1) · logit p, or 0 for a missing visit, with shape
    (surveys, fits, visits, sites).

    If `posterior` is given, from an E step, the value is EM's expected complete-data log-likelihood
    Q. In that case `with_value=False` returns NaN for the value and only the derivative terms,
    which halves the run time.
    """
    if posterior is not None and with_value:
        unoccupied_term = (1.0 - posterior) * negative_occupancy_logits
    occupancy = _compute_expit_of_negative(negative_occupancy_logits)
    outcome = _compute_expit_of_negative(negative_outcome_logits)
    if posterior is not None and not with_value:
        nan_value = np.full((*occupancy.shape[:2], 1), np.nan)
        return SiteTerms(nan_value, posterior, occupancy, np.subtract(1.0, outcome, out=outcome))
    likelihood = outcome.prod(axis=2)  # P(history | occupied), until mixed with `unoccupied` below
    likelihood *= histories.missed_factor
    threshold = _UNDERFLOW_THRESHOLDS[likelihood.itemsize]

    if posterior is None:
        unoccupied = 1.0 - occupancy
        unoccupied *= histories.undetected
        likelihood *= occupancy
        likelihood += unoccupied
        value = np.log(likelihood)
        if not likelihood.min() >= threshold:
            is_underflow = (likelihood < threshold) & (histories.undetected == 0)
            log_joint = np.log(occupancy) + _compute_log_history(histories, outcome)
            value[is_underflow] = log_joint[is_underflow]
            likelihood = _clip_to_positive(likelihood)
        unoccupied /= likelihood
        posterior = np.subtract(1.0, unoccupied, out=unoccupied)
    else:
        value = np.log(likelihood)
        if not likelihood.min() >= threshold:
            log_history = _compute_log_history(histories, outcome)
            value = np.where(likelihood < threshold, log_history, value)
        value *= posterior
        value += np.log(_clip_to_positive(occupancy))
        value += unoccupied_term
    return SiteTerms(value, posterior, occupancy, np.subtract(1.0, outcome, out=outcome))


def _compute_expit_of_negative(values: Array) -> Array:
    """Compute 1 / (1 + exp(values)) in place."""
    np.exp(values, out=values)
    values += 1.0
    return np.divide(1.0, values, out=values)


def _compute_log_history(histories: Histories, outcome: Array) -> Array:
    """Compute ln P(history | occupied) as a sum of logs: slower, but safe from underflow."""
    return np.log(_clip_to_positive(outcome)).sum(axis=2) + np.log(histories.missed_factor)


def _clip_to_positive(probabilities: Array) -> Array:
    """Clip to the smallest positive normal float, so that the logarithm is finite."""
    return np.maximum(probabilities, np.finfo(probabilities.dtype).tiny)
