"""Predictive accuracy on the test set. Every function returns shape (replicates, fits)."""

from ecostudy.occupancy.study.measures.measure import EvaluationContext, Measure, Requirement
from ecostudy.typing import Array

_DETECTION: tuple[Requirement, ...] = ("detection",)


def compute_occupancy_accuracy(evaluation: EvaluationContext) -> Array:
    """Compute the accuracy of predicting occupancy Z by P(Z = 1 | Y, X, W) > ½."""
    return ((evaluation.likelihood.posterior > 0.5) == evaluation.test.occupied[:, None]).mean(
        axis=2
    )


def compute_detection_accuracy(evaluation: EvaluationContext) -> Array:
    """Compute the accuracy of predicting each visit's detection by Z·d > ½, with the true Z."""
    predicted = (evaluation.logits.detection > 0) & evaluation.test.occupied[:, None, None]
    return evaluation.average_over_visits(predicted == (evaluation.truth.observed > 0))


def compute_covariate_accuracy(evaluation: EvaluationContext) -> Array:
    """Compute the accuracy of predicting occupancy from covariates alone: P(Z = 1 | X) > ½."""
    return ((evaluation.logits.occupancy > 0) == evaluation.test.occupied[:, None]).mean(axis=2)


def compute_marginal_accuracy(evaluation: EvaluationContext) -> Array:
    """Compute the accuracy of predicting each visit's detection by P(Z = 1 | X)·d > ½."""
    predicted = evaluation.occupancy[:, :, None] * evaluation.detection > 0.5
    return evaluation.average_over_visits(predicted == (evaluation.truth.observed > 0))


def compute_log_score(evaluation: EvaluationContext) -> Array:
    """Compute the mean test log-likelihood per site."""
    return evaluation.likelihood.log_likelihood.mean(axis=2)


def compute_log_score_loss(evaluation: EvaluationContext) -> Array:
    """Compute the generating model's log score minus the fit's."""
    return compute_log_score(evaluation.truth) - compute_log_score(evaluation)


def compute_occupancy_shortfall(evaluation: EvaluationContext) -> Array:
    """Compute the Bayes rate for occupancy minus the fit's accuracy."""
    return compute_occupancy_accuracy(evaluation.truth) - compute_occupancy_accuracy(evaluation)


def compute_detection_shortfall(evaluation: EvaluationContext) -> Array:
    """Compute the Bayes rate for detection minus the fit's accuracy."""
    return compute_detection_accuracy(evaluation.truth) - compute_detection_accuracy(evaluation)


# The measures that are also evaluated for the generating model, which gives the Bayes rates.
SCORES = {
    "occupancy_accuracy": Measure(
        compute_occupancy_accuracy,
        "occupancy accuracy",
        "higher",
        True,
        _DETECTION,
        "that of the posterior given the detections",
    ),
    "detection_accuracy": Measure(
        compute_detection_accuracy,
        "detection accuracy",
        "higher",
        True,
        _DETECTION,
        "that for each visit, given true occupancy",
    ),
    "occupancy_accuracy_covariates": Measure(
        compute_covariate_accuracy, "occupancy accuracy from covariates", "higher", True
    ),
    "detection_accuracy_marginal": Measure(
        compute_marginal_accuracy, "marginal detection accuracy", "higher", True, _DETECTION
    ),
    "log_score": Measure(
        compute_log_score,
        "log score",
        "higher",
        requirements=_DETECTION,
        description="the test log-likelihood per site",
    ),
}
MEASURES = {
    **SCORES,
    "occupancy_shortfall": Measure(
        compute_occupancy_shortfall,
        "occupancy shortfall",
        "lower",
        True,
        _DETECTION,
        "the truth's own accuracy, the Bayes rate, less the fit's",
        shortfall_of="occupancy_accuracy",
    ),
    "detection_shortfall": Measure(
        compute_detection_shortfall,
        "detection shortfall",
        "lower",
        True,
        _DETECTION,
        shortfall_of="detection_accuracy",
    ),
    "log_score_loss": Measure(
        compute_log_score_loss,
        "log score lost",
        "lower",
        requirements=_DETECTION,
        description="the truth's test log-likelihood per site, less the fit's",
        shortfall_of="log_score",
    ),
}
