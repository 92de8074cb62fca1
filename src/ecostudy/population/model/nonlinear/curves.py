"""Nonlinear forms of density dependence: growth = a + b·g(N), where g has one shape parameter.

N is scaled by the series' largest count, so that results do not depend on the user's units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ecostudy.typing import Array


class Curve(NamedTuple):
    """A density term g(N; shape), with its derivatives and the search interval of its shape."""

    name: str
    shape_name: str
    shape_range: tuple[float, float]  # search interval; for k, it bounds k × the largest N
    grid_size: int  # enough to bracket every local minimum of the residual sum in that interval
    takes_log_size: bool  # if false, g takes N, and the shape parameter has units of 1 / N
    value: Callable[[Array, Array], Array]  # (state, shape) → g
    # g, then its first and second derivatives with respect to ln shape
    derivatives: Callable[[Array, Array], tuple[Array, Array, Array]]
    slope: Callable[[Array], Array]  # shape → dg / d ln N, at the largest N
    fixed_coefficient: float | None = None  # b, if it is not estimated

    @property
    def parameter_count(self) -> int:
        """The number of parameters, excluding covariate effects."""
        return 3 if self.fixed_coefficient is None else 2

    def compute_state(self, relative_log_size: Array) -> Array:
        """Convert ln(N / largest N) to the argument of g."""
        return relative_log_size if self.takes_log_size else np.exp(relative_log_size)

    def build_log_shape_grid(self, point_count: int) -> Array:
        """Build an evenly spaced grid of ln shape over `shape_range`, including both ends."""
        low, high = np.log(self.shape_range)
        return np.linspace(low, high, point_count)

    def unscale_shape(self, log_shape: Array, log_unit: Array) -> Array:
        """Convert ln shape to θ, or to k in the original units of N."""
        return np.exp(log_shape if self.takes_log_size else log_shape - log_unit)


def _compute_power_term(log_size: Array, theta: Array) -> Array:
    """Compute N^θ from ln N."""
    return np.exp(theta * log_size)


def _differentiate_power_term(log_size: Array, theta: Array) -> tuple[Array, Array, Array]:
    """Compute N^θ, and its first two derivatives with respect to ln θ."""
    exponent = theta * log_size
    value = np.exp(exponent)
    first = exponent * value
    return value, first, first * (1 + exponent)


def _compute_log_density_term(size: Array, k: Array) -> Array:
    """Compute ln(1 + kN)."""
    # log1p takes twice as long, and `shape_range` keeps the largest k·N far above rounding error.
    return np.log(1 + k * size)


def _differentiate_log_density_term(size: Array, k: Array) -> tuple[Array, Array, Array]:
    """Compute ln(1 + kN), and its first two derivatives with respect to ln k."""
    total = 1 + k * size
    inverse = 1 / total
    first = 1 - inverse
    return np.log(total), first, first * inverse


# a + b·N^θ
THETA_LOGISTIC = Curve(
    name="theta_logistic",
    shape_name="theta",
    shape_range=(0.05, 10.0),
    grid_size=10,
    takes_log_size=True,
    value=_compute_power_term,
    derivatives=_differentiate_power_term,
    slope=lambda theta: theta,
)
# a − c·ln(1 + kN), so c is −b
HASSELL = Curve(
    name="hassell",
    shape_name="k",
    shape_range=(0.001, 1000.0),
    grid_size=12,
    takes_log_size=False,
    value=_compute_log_density_term,
    derivatives=_differentiate_log_density_term,
    slope=lambda k: k / (1 + k),
)
# a − ln(1 + kN)
BEVERTON_HOLT = HASSELL._replace(name="beverton_holt", grid_size=7, fixed_coefficient=-1.0)

CURVES = {curve.name: curve for curve in (THETA_LOGISTIC, HASSELL, BEVERTON_HOLT)}
