"""Fit a study's candidates, and let each criterion choose among them."""

import numpy as np

from ecostudy.engine.plugins.loading import is_reference
from ecostudy.population.model.candidates import LOCAL
from ecostudy.population.model.criteria import score_fits, select_candidate
from ecostudy.population.model.family import CandidateFits, Transitions, fit_candidates
from ecostudy.population.model.linear.ricker import LINEAR_FAMILY
from ecostudy.population.model.local.family import MIN_NEIGHBOURS, LocalModel
from ecostudy.population.study.config.settings import MEASURED_SRM, RickerConfig
from ecostudy.population.study.messages import SeriesContexts
from ecostudy.population.study.plugins import compute_plugin_scores, fit_plugins
from ecostudy.population.study.vc_dimension import MeasurementTarget, measure_default_dimension
from ecostudy.typing import Array


def create_local_model(criterion: str) -> LocalModel:
    """Create the local model tuned by `criterion`.

    `SRM_measured` reduces to SRM, since each local fit is linear and has a known VC dimension.
    """
    return LocalModel("SRM" if criterion == MEASURED_SRM else criterion)


def fit_study_candidates(
    config: RickerConfig, data: Transitions, contexts: SeriesContexts
) -> CandidateFits:
    """Fit the candidates. Each has one row, but `local`, the last, has one for each criterion."""
    candidates = [
        candidate._replace(specification=(candidate.specification, contexts.candidates))
        if candidate.family is fit_plugins
        else candidate
        for candidate in config.candidate_specs
    ]
    if config.has_local:
        tuned = [LOCAL._replace(specification=create_local_model(name)) for name in config.criteria]
        candidates = candidates[:-1] + tuned
    return fit_candidates(candidates, data, config.needs_leave_one_out)


def list_measurement_targets(config: RickerConfig) -> dict[int, MeasurementTarget]:
    """Return the candidates that `SRM_measured` measures, by index in `config.candidate_specs`.

    Linear and local candidates are omitted: their VC dimension is the parameter count.
    """
    entries = {entry.rpartition(":")[2]: entry for entry in config.candidates}
    return {
        index: MeasurementTarget.from_candidate(entries[candidate.name])
        for index, candidate in enumerate(config.candidate_specs)
        if candidate.family != LINEAR_FAMILY and candidate is not LOCAL
    }


def select_candidates(
    config: RickerConfig, fits: CandidateFits, step_count: int, contexts: SeriesContexts
) -> Array:
    """Return the selected row of `fits`, or −1 if there is none, with shape (criteria, series)."""
    is_eligible = ~np.isnan(fits.empirical_risk) & ~fits.has_failed
    if config.discard != "none":
        is_eligible &= fits.slope <= 0 if config.discard == "positive" else fits.slope >= 0
    chosen = np.full((len(config.criteria), is_eligible.shape[1]), -1, dtype=np.int8)
    for index, name in enumerate(config.criteria):
        if is_reference(name):
            scores = compute_plugin_scores(
                name, fits, is_eligible, step_count, contexts.criteria[index]
            )
            chosen[index] = select_candidate(scores, is_eligible)
        elif config.candidate_specs[0] is not LOCAL:
            chosen[index] = select_candidate(
                _compute_scores(config, name, fits, step_count), is_eligible
            )
        if config.has_local and step_count >= MIN_NEIGHBOURS:
            row = len(config.candidate_specs) - 1 + index
            chosen[index, _is_local_preferred(fits, row, chosen[index])] = row
    return chosen


def _is_local_preferred(fits: CandidateFits, local_row: int, global_rows: Array) -> Array:
    """Return a (series,) mask of where `local_row` is preferred to the selected `global_rows`.

    Local and global criterion scores are not comparable, so leave-one-out error decides.
    """
    is_preferred = global_rows < 0
    if fits.loo_risk is not None:
        is_preferred |= (
            fits.loo_risk[local_row] < fits.loo_risk[global_rows, np.arange(len(global_rows))]
        )
    return is_preferred & ~fits.has_failed


def _compute_scores(
    config: RickerConfig, criterion: str, fits: CandidateFits, step_count: int
) -> Array:
    """Score the rows of `fits` by a built-in `criterion`; return shape (rows, series)."""
    if criterion != MEASURED_SRM:
        return score_fits(criterion, fits, step_count)
    vc_dimensions = fits.parameter_count.astype(float)
    for index, target in list_measurement_targets(config).items():
        vc_dimensions[index] = measure_default_dimension(target, config.on_error).estimate
    return score_fits("SRM", fits._replace(vc_dimension=vc_dimensions), step_count)
