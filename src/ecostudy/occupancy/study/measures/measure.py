"""The declaration of a performance measure, and the inputs of built-in and plug-in measures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ecostudy.occupancy.model.likelihood import Logits, SiteTerms, compute_likelihood
from ecostudy.occupancy.model.protocols import Model
from ecostudy.occupancy.model.simulate import SimulatedSurvey, expit
from ecostudy.typing import Array

Requirement = Literal["detection", "coefficients", "true coefficients", "intervals"]


@dataclass(frozen=True)
class EvaluationContext:
    """A batch of fits with their training and test data, and cached predictions.

    Arrays have leading axes (replicates, fits), and sites on the last axis.
    """

    model: Model
    training: SimulatedSurvey
    test: SimulatedSurvey
    truth_context: EvaluationContext | None = None  # None if `model` is the generating model
    covariance: Array | None = None  # (replicates, fits, coefficients, coefficients)
    has_intervals: Array | bool = False
    contexts: Array | None = None  # each fit's `CallContext`, if the study has plug-ins

    @property
    def truth(self) -> EvaluationContext:
        """The generating model, evaluated on the same data."""
        return self.truth_context or self

    @cached_property
    def logits(self) -> Logits:
        """The fitted logits on the test set."""
        return self.model.predict_logits(self.test.site_design, self.test.visit_design)

    @cached_property
    def occupancy(self) -> Array:
        """Test-set occupancy probabilities, of shape (replicates, fits, sites)."""
        return expit(self.logits.occupancy)

    @cached_property
    def detection(self) -> Array:
        """Test-set detection probabilities, of shape (replicates, fits, visits, sites)."""
        return expit(self.logits.detection)

    @cached_property
    def likelihood(self) -> SiteTerms:
        """The log-likelihood and posterior occupancy of each test site."""
        return compute_likelihood(self.test.observed, self.logits)

    @cached_property
    def training_occupancy(self) -> Array:
        """Training-set occupancy probabilities, of shape (replicates, fits, sites)."""
        return expit(self.model.predict_logits(*self.training[:2]).occupancy)

    @cached_property
    def observed(self) -> Array:
        """Test-set detections, of shape (replicates, 1, visits, sites); NaN for missing visits."""
        return np.ascontiguousarray(self.test.observed.mT)[:, None]

    def average_over_visits(self, values: Array) -> Array:
        """Average (replicates, fits, visits, sites) `values` over the non-missing test visits."""
        visit_mask = ~np.isnan(self.truth.observed)
        return (values * visit_mask).sum(axis=(2, 3)) / visit_mask.sum(axis=(2, 3))

    def meets_requirement(self, requirement: Requirement) -> Array | bool:
        """Return a mask, broadcastable to (replicates, fits), of fits that meet `requirement`."""
        if requirement == "detection":
            return ~np.isnan(self.logits.detection[:, :, 0, 0])
        if requirement == "intervals":
            return self.has_intervals
        model = self.model if requirement == "coefficients" else self.truth.model
        return ~np.isnan(model.coefficients[:, :, 0])


class Outcome(NamedTuple):
    """One fit and its test set: the argument of a plug-in measure.

    The arrays are copies, so a measure may modify them.

    Attributes
    ----------
    occupancy : ndarray of shape (sites,)
        Fitted occupancy probabilities of the test sites, given their covariates.
    true_occupancy : ndarray of shape (sites,)
        Occupancy probabilities under the generating model.
    occupied : ndarray of shape (sites,), dtype bool
        The simulated occupancy states.
    detection : ndarray of shape (sites, visits) or None
        Fitted detection probabilities; None if the estimator does not model detection.
    true_detection : ndarray of shape (sites, visits)
        Detection probabilities under the generating model.
    observed : ndarray of shape (sites, visits)
        1 for a detection, 0 for none, and NaN for a missing visit.
    posterior : ndarray of shape (sites,) or None
        Fitted occupancy probabilities given `observed`; None if `detection` is None.
    coefficients : ndarray of shape (coefficients,) or None
        Estimated occupancy coefficients, then detection coefficients, each with its intercept
        first; None if the estimator returns none.
    true_coefficients : ndarray of shape (coefficients,) or None
        The same for the generating model; None if that is a function.

    Examples
    --------
    >>> import numpy as np
    >>> from ecostudy import Outcome
    >>> def compute_brier_score(outcome: Outcome) -> float:
    ...     return float(np.mean((outcome.occupancy - outcome.occupied) ** 2))
    >>> outcome = Outcome(
    ...     occupancy=np.array([0.75, 0.25]),
    ...     true_occupancy=np.array([0.8, 0.3]),
    ...     occupied=np.array([True, False]),
    ...     detection=None,
    ...     true_detection=np.full((2, 1), 0.5),
    ...     observed=np.array([[1.0], [0.0]]),
    ...     posterior=None,
    ...     coefficients=None,
    ...     true_coefficients=None,
    ... )
    >>> compute_brier_score(outcome)
    0.0625
    """

    occupancy: Array
    true_occupancy: Array
    occupied: Array
    detection: Array | None
    true_detection: Array
    observed: Array
    posterior: Array | None
    coefficients: Array | None
    true_coefficients: Array | None


@dataclass(frozen=True)
class Measure[Input = Outcome]:
    """A performance measure of an occupancy study.

    List it under the config's `measures` as `file.py:name`. The fields after `better` are internal:
    they describe built-in measures, whose `function` takes one `EvaluationContext` and returns
    an array of shape (replicates, fits).

    Parameters
    ----------
    function : callable
        Takes the `Outcome` of one fit, and returns a number, or None if the measure does not apply.
    label : str, optional
        The heading in tables and figures. By default it is the name in `file.py:name`, with spaces
        for underscores.
    better : {"lower", "higher"}, optional
        The direction of improvement. Methods are ranked only by measures that have one.

    Examples
    --------
    >>> import numpy as np
    >>> from ecostudy import Measure
    >>> brier = Measure(
    ...     lambda outcome: np.mean((outcome.occupancy - outcome.occupied) ** 2),
    ...     label="Brier score",
    ...     better="lower",
    ... )
    >>> brier.label, brier.better
    ('Brier score', 'lower')
    """

    function: Callable[[Input], ArrayLike | None]
    label: str = ""
    better: Literal["lower", "higher"] | None = None
    is_proportion: bool = False  # displayed as a percentage
    requirements: tuple[Requirement, ...] = ()  # a fit that lacks one has NaN, but has not failed
    description: str = ""  # completes "The <label> is …" in the report's methods
    # The estimate whose error this measure is. That estimate gains an empirical SE and an RMSE.
    error_of: str | None = None
    # The score that this measure subtracts from the generating model's. The paired differences of
    # the two differ only in sign.
    shortfall_of: str | None = None
    # For an RMSE within one test set: the column and label of the RMSE over all replicates.
    overall_rmse: tuple[str, str] | None = None

    def evaluate(self: Measure[EvaluationContext], evaluation: EvaluationContext) -> Array:
        """Evaluate the measure for (replicates, fits); NaN where a requirement is not met."""
        is_applicable: Array = np.ones(evaluation.model.coefficients.shape[:2], dtype=bool)
        for requirement in self.requirements:
            is_applicable = is_applicable & evaluation.meets_requirement(requirement)
        if not is_applicable.any():
            return np.full(is_applicable.shape, np.nan)
        with np.errstate(all="ignore"):
            return np.where(is_applicable, np.asarray(self.function(evaluation)), np.nan)
