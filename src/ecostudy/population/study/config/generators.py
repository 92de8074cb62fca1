"""The built-in generating models of the Ricker study, with the levels of the slides."""

from typing import NamedTuple

from ecostudy.engine.design.grid import GridBlock
from ecostudy.population.model.candidates import COVARIATE_SUFFIXES
from ecostudy.population.model.simulate import (
    Feedback,
    build_beverton_holt_feedback,
    build_gompertz_feedback,
    build_hassell_feedback,
    build_ricker_feedback,
    build_step_feedback,
    build_theta_logistic_feedback,
    build_zero_feedback,
)


class PopulationGenerator(NamedTuple):
    """A built-in generating model with its default factor levels."""

    feedback: Feedback
    levels: GridBlock  # the factors that it uses, with their default levels
    covariate_count: int = 0  # the number with a non-zero effect
    candidate: str | None = None  # the correct candidate, if its name differs from the generator's


_NOISE_LEVELS = [0.05, 0.1, 0.25, 0.5]
COMMON_LEVELS: GridBlock = {
    "initial_size": [100],
    "noise_sd": _NOISE_LEVELS,
    "series_length": [10, 20, 50, 100],
}
_GROWTH_LEVELS = {**COMMON_LEVELS, "growth_rate": [0.5, 1, 1.5]}
_DENSITY_LEVELS = {
    **_GROWTH_LEVELS,
    "initial_size": [100, "equilibrium"],
    "density_effect": [-0.01],
}
_COVARIATE_LEVELS = {**_DENSITY_LEVELS, "covariate_effect": _NOISE_LEVELS}
_THETA_LEVELS: GridBlock = {"theta": [2]}


def _build_covariate_variants(
    name: str, feedback: Feedback, extra_levels: GridBlock
) -> dict[str, PopulationGenerator]:
    """Return the generator `name` and its variants with one and two covariates, by name."""
    return {
        name + suffix: PopulationGenerator(
            feedback,
            {**(_COVARIATE_LEVELS if covariate_count else _DENSITY_LEVELS), **extra_levels},
            covariate_count,
        )
        for covariate_count, suffix in enumerate(COVARIATE_SUFFIXES[:3])
    }


GENERATORS = {
    "M": PopulationGenerator(build_zero_feedback, _GROWTH_LEVELS),
    "R": PopulationGenerator(build_ricker_feedback, _DENSITY_LEVELS),
    "RI": PopulationGenerator(build_ricker_feedback, _COVARIATE_LEVELS, covariate_count=1),
    "RII": PopulationGenerator(build_ricker_feedback, _COVARIATE_LEVELS, covariate_count=2),
    "random_walk": PopulationGenerator(build_zero_feedback, COMMON_LEVELS, candidate="M"),
    "gompertz": PopulationGenerator(build_gompertz_feedback, _DENSITY_LEVELS),
    **_build_covariate_variants("theta_logistic", build_theta_logistic_feedback, _THETA_LEVELS),
    **_build_covariate_variants("hassell", build_hassell_feedback, _THETA_LEVELS),
    **_build_covariate_variants("beverton_holt", build_beverton_holt_feedback, {}),
    "step": PopulationGenerator(build_step_feedback, {**_DENSITY_LEVELS, **_THETA_LEVELS}),
}
