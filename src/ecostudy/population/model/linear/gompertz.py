"""The Gompertz candidate: growth = a + b·ln N."""

from ecostudy.population.model.family import ModelSpec
from ecostudy.population.model.linear.family import INTERCEPT, GrowthTerm
from ecostudy.population.model.linear.ricker import LINEAR_FAMILY

GOMPERTZ = ModelSpec(
    "gompertz",
    LINEAR_FAMILY,
    (INTERCEPT, GrowthTerm("lnN")),
    parameters=2,
    density_dependent=True,
    nests=("M",),
)
