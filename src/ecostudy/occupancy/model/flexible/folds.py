"""K-fold cross-validation over sites, with each fold of each survey stored as a separate survey.

A fold axis has length surveys × K, with the folds of one survey adjacent. Folds are padded to equal
size with sites that have no visits, and so contribute nothing to the likelihood.
"""

from dataclasses import dataclass

import numpy as np

from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.typing import Array

BLOCKS_PER_FOLD = 4


@dataclass(frozen=True)
class Folds:
    """The site order of each fold, in blocks of equal size: training first, then held out."""

    data: SurveyData
    site_index: Array  # (folds, slots): the site in each slot; the site count marks padding
    folds_per_survey: int

    @classmethod
    def from_data(cls, data: SurveyData, fold_count: int) -> Folds:
        """Assign sites to folds cyclically, stratified by whether they have a detection.

        The assignment is deterministic, so shuffle the sites first if their order is informative.
        """
        survey_count, site_count = data.observed.shape[:2]
        block_count = fold_count * BLOCKS_PER_FOLD
        stratum = (data.observed > 0).any(axis=2) + 2 * ~compute_site_mask(data)
        sorted_sites = np.full(
            (survey_count, -(-site_count // block_count) * block_count), site_count
        )
        sorted_sites[:, :site_count] = stratum.argsort(axis=1, kind="stable")
        block_sites = sorted_sites.reshape(survey_count, -1, block_count).mT
        is_held_out = np.arange(block_count) % fold_count == np.arange(fold_count)[:, None]
        site_index = block_sites[:, is_held_out.argsort(axis=1, kind="stable")]
        return cls(data, site_index.reshape(survey_count * fold_count, -1), fold_count)

    def __len__(self) -> int:
        return len(self.site_index)

    @property
    def training_slots(self) -> slice:
        return slice(
            self.site_index.shape[1] // self.folds_per_survey * (self.folds_per_survey - 1)
        )

    @property
    def held_out_slots(self) -> slice:
        return slice(self.training_slots.stop, None)

    def take_sites(self, folds: slice, slots: slice = slice(None)) -> SurveyData:
        """Return the sites in `slots`, as one survey per fold. Padding has NaN detections."""
        survey_index = np.arange(len(self))[folds, None] // self.folds_per_survey
        last_site = self.data.observed.shape[1] - 1
        site_index = self.site_index[folds, slots]
        arrays = self.data.site_design, self.data.visit_design, self.data.observed
        x, w, y = (
            values[survey_index % len(values), np.minimum(site_index, last_site)]
            for values in arrays
        )
        y[site_index > last_site] = np.nan
        return SurveyData(x, w, y)

    def take_training(self, folds: slice = slice(None)) -> SurveyData:
        """Return the training sites, as one survey per fold."""
        return self.take_sites(folds, self.training_slots)

    def take_held_out(self, folds: slice = slice(None)) -> SurveyData:
        """Return the held-out sites, as one survey per fold."""
        return self.take_sites(folds, self.held_out_slots)


def compute_site_mask(data: SurveyData) -> Array:
    """Return a (surveys, sites) mask of the sites with at least one visit."""
    return ~np.all(np.isnan(data.observed), axis=2)


def extract_covariates(data: SurveyData) -> tuple[Array, Array]:
    """Return each submodel's covariates, without the intercept, as (surveys, covariates, rows).

    Values are NaN at unvisited sites and missing visits.
    """
    site_values = np.where(compute_site_mask(data)[..., None], data.site_design[..., 1:], np.nan)
    visit_values = np.where(np.isnan(data.observed)[..., None], np.nan, data.visit_design[..., 1:])
    visit_values = visit_values.reshape(len(data), data.observed[0].size, visit_values.shape[3])
    return np.ascontiguousarray(site_values.mT), np.ascontiguousarray(visit_values.mT)
