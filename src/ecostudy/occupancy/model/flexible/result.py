"""The result type that all flexible learners return for one survey."""

from collections.abc import Callable
from typing import NamedTuple

from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.typing import Array

# Maps one submodel's (..., columns) design to its (...) logits.
LogitFunction = Callable[[Array], Array]


class FlexibleFit(NamedTuple):
    """A tuned ridge, spline or tree model of one survey."""

    kind: str  # ridge, splines or trees
    occupancy: LogitFunction
    detection: LogitFunction
    status: Status
    lambdas: tuple[float, float] | None  # the selected penalties, for ridge and splines
    stage_count: int | None  # the selected number of boosting stages, for trees
    # The cross-validated log-likelihood. It was maximised in tuning, so it is biased upwards.
    tuning_score: float
    # fits other surveys with the same hyperparameters
    refit: Callable[[SurveyData], list[FlexibleFit]]

    def predict_logits(self, site_design: Array, visit_design: Array) -> tuple[Array, Array]:
        """Return the (sites,) occupancy logits and the (sites, visits) detection logits."""
        return self.occupancy(site_design), self.detection(visit_design)


# Maps surveys and a fold count to one tuned fit per survey.
Learner = Callable[[SurveyData, int], list[FlexibleFit]]
