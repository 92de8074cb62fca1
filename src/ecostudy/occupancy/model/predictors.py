"""A `Model` backed by functions of the designs, as plug-in generators and estimators supply."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ecostudy.occupancy.model.likelihood import Logits
from ecostudy.typing import Array

# Maps one survey's site and visit designs to its (sites,) and (sites, visits) logits.
Predictor = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class PredictorModel:
    """A `Model` with one `Predictor` per fit. A failed fit predicts NaN."""

    functions: Array  # (surveys, fits) of `Predictor`, or None where a fit failed
    coefficients: Array

    def predict_logits(self, site_design: Array, visit_design: Array) -> Logits:
        survey_count, site_count, visit_count = visit_design.shape[:3]
        shape = max(survey_count, len(self.functions)), self.functions.shape[1]
        occupancy = np.full((*shape, site_count), np.nan)
        detection = np.full((*shape, visit_count, site_count), np.nan)
        for (survey, fit), function in np.ndenumerate(np.broadcast_to(self.functions, shape)):
            if function is not None:
                logits = function(
                    site_design[survey % survey_count], visit_design[survey % survey_count]
                )
                occupancy[survey, fit], detection[survey, fit] = logits[0], logits[1].T
        return Logits(occupancy, detection)

    def take(self, surveys: slice, fits: slice) -> PredictorModel:
        return replace(
            self,
            functions=self.functions[surveys, fits],
            coefficients=self.coefficients[surveys, fits],
        )
