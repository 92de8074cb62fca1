"""Registry of the built-in candidate models. To add one, write a module and register it here."""

from collections.abc import Iterator

from ecostudy.population.model.family import ModelSpec
from ecostudy.population.model.linear import gompertz, ricker
from ecostudy.population.model.local.family import LocalModel, fit_local_family
from ecostudy.population.model.nonlinear.curves import BEVERTON_HOLT, HASSELL, THETA_LOGISTIC, Curve
from ecostudy.population.model.nonlinear.family import NonlinearModel, fit_nonlinear_family

# The Roman numeral is the number of covariates, as in the Ricker candidates RI to RIV.
COVARIATE_SUFFIXES = ("", "_I", "_II", "_III", "_IV")


def _build_curve_specs(curve: Curve) -> Iterator[ModelSpec]:
    """Yield the candidates for `curve` with 0 to 4 covariates.

    Each nests the models to which it reduces at some value of its shape parameter, or in the limit.
    """
    for covariate_count, suffix in enumerate(COVARIATE_SUFFIXES):
        nests = [
            curve.name + shorter_suffix for shorter_suffix in COVARIATE_SUFFIXES[:covariate_count]
        ]
        nests += (
            ["M"] if curve is BEVERTON_HOLT else [ricker.NAMES[covariate_count + 1], "gompertz"]
        )
        if curve is HASSELL:
            nests.append(BEVERTON_HOLT.name + suffix)
        model = NonlinearModel(curve, tuple(range(covariate_count)))
        yield ModelSpec(
            curve.name + suffix,
            fit_nonlinear_family,
            model,
            model.parameter_count,
            True,
            tuple(nests),
        )


# The parameter count is that of its local linear fit. A study sets its criterion.
LOCAL = ModelSpec(
    "local", fit_local_family, LocalModel(), parameters=2, density_dependent=True, nests=("R",)
)

CANDIDATES = {
    candidate.name: candidate
    for candidate in (
        *ricker.RICKER_CANDIDATES,
        gompertz.GOMPERTZ,
        *_build_curve_specs(THETA_LOGISTIC),
        *_build_curve_specs(HASSELL),
        *_build_curve_specs(BEVERTON_HOLT),
        LOCAL,
    )
}
