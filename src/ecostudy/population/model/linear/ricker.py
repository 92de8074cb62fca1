"""Corani and Gatto's nested candidates: Malthus, Ricker, and Ricker with 1 to 4 covariates."""

from ecostudy.population.model.family import ModelSpec
from ecostudy.population.model.linear.family import INTERCEPT, GrowthTerm, LinearFamily

COVARIATES = ("X1", "X2", "X3", "X4")
LINEAR_FAMILY = LinearFamily(COVARIATES)
NAMES = ("M", "R", "RI", "RII", "RIII", "RIV")
_TERMS = (INTERCEPT, GrowthTerm("N"), *(GrowthTerm(covariate=name) for name in COVARIATES))

RICKER_CANDIDATES = [
    ModelSpec(
        name,
        LINEAR_FAMILY,
        _TERMS[:term_count],
        term_count,
        density_dependent=term_count > 1,
        nests=NAMES[: term_count - 1],
    )
    for term_count, name in enumerate(NAMES, start=1)
]
