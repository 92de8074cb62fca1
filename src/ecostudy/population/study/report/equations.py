"""The equations of a Ricker study's models and criteria, for its methods."""

from collections.abc import Iterable

from ecostudy.population.model.candidates import COVARIATE_SUFFIXES
from ecostudy.population.model.linear import ricker
from ecostudy.population.study.config.settings import MEASURED_SRM, RickerConfig

_COVARIATES = ("c X1", "d X2", "e X3", "f X4")
_CURVES = {
    "theta_logistic": "a + b N^θ",
    "hassell": "a − h ln(1 + k N)",
    "beverton_holt": "a − ln(1 + k N)",
}
_MODELS = {
    "M": "y = a",
    **{
        name: " + ".join(["y = a + b N", *_COVARIATES[:count]])
        for count, name in enumerate(ricker.NAMES[1:])
    },
    "gompertz": "y = a + b ln N",
    **{
        name + suffix: " + ".join([f"y = {curve}", *_COVARIATES[:count]])
        for name, curve in _CURVES.items()
        for count, suffix in enumerate(COVARIATE_SUFFIXES)
    },
    "local": "y = a, or y = a + b N, fitted only to the years that are nearest in N",
    "random_walk": "y = 0",
    "step": "y = a below the equilibrium, and y = −θ a from there on",
}
_DEVIANCE = "q (ln(2π E) + 1)"
_CRITERIA = {
    "FPE": "E (1 + p) / (1 − p)",
    "SIC": "E (1 + ½ ln(q) p / (1 − p))",
    "SRM": "E / (1 − √(p − p ln p + ln(q) / (2q))), and infinite if that divisor is not positive",
    MEASURED_SRM: "as SRM, with the measured VC dimension in place of m",
    "AIC": f"{_DEVIANCE} + 2 (m + 1)",
    "AICc": f"{_DEVIANCE} + 2 (m + 1) + 2 (m + 1) (m + 2) / (q − m − 2)",
    "BIC": f"{_DEVIANCE} + (m + 1) ln q",
    "LOO": "the mean squared error of each y, predicted from a fit to the other q − 1",
}


def get_model_equations(names: Iterable[str]) -> dict[str, str]:
    """Return label → equation for the built-in models among `names`."""
    used_names = set(names)
    return {f"Model {name}": formula for name, formula in _MODELS.items() if name in used_names}


def build_equations(config: RickerConfig, generators: Iterable[str]) -> dict[str, str]:
    """Return label → equation for the study's built-in candidates, `generators` and criteria."""
    criteria = {*config.criteria, *(["SRM"] if MEASURED_SRM in config.criteria else [])}
    return {
        "Growth": (
            "y = ln(N[t+1] / N[t]) for population size N. Each model below adds normal noise, and"
            " X1 to X4 are covariates. In a simulation a is the growth rate, c and d are the"
            " covariate effect, and the equilibrium is −a / (density effect). Under Ricker growth"
            " that effect is b."
        ),
        **get_model_equations([*config.candidate_names, *generators]),
        "Criteria": (
            "A model with m parameters is fitted to q steps, and leaves a mean squared residual E."
            " With p = m / q, each criterion scores it as below. The lowest score wins."
        ),
        **{name: formula for name, formula in _CRITERIA.items() if name in criteria},
    }
