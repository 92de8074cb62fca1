"""Ridge, lasso and elastic-net penalties."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ecostudy.typing import Array


class Penalty(NamedTuple):
    """The penalty Σ ½ ridge·θ² + lasso·|θ|, with one row of weights per fit."""

    ridge: Array  # (fits, coefficients)
    lasso: Array

    @classmethod
    def from_elastic_net(
        cls,
        term_counts: tuple[int, int],
        lambdas: ArrayLike,
        l1_ratio: float = 0.0,
        has_intercepts: tuple[bool, bool] = (True, True),
    ) -> Penalty:
        """Build one row per (λ occupancy, λ detection) pair. Intercepts are not penalised.

        The lasso weight is λ · `l1_ratio`, and the ridge weight is λ · (1 − `l1_ratio`).
        """
        strength = np.repeat(np.asarray(lambdas, dtype=float).reshape(-1, 2), term_counts, axis=1)
        strength[:, np.compress(has_intercepts, [0, term_counts[0]])] = 0.0
        return cls(strength * (1 - l1_ratio), strength * l1_ratio)

    def take(self, rows: Array | slice) -> Penalty:
        return Penalty(self.ridge[rows], self.lasso[rows])

    def compute_free_mask(self, coefficients: Array) -> Array:
        """Return a mask of the coefficients that the lasso has not set to zero."""
        return (coefficients != 0) | (self.lasso == 0)

    def penalise_information(self, information: Array, free_mask: Array) -> Array:
        """Add the ridge weights to the diagonal of `information`, in place.

        Coefficients outside `free_mask` are decoupled: their rows and columns become zero, apart
        from a positive diagonal that keeps the matrix invertible.
        """
        if not free_mask.all():
            information *= free_mask[:, :, None] & free_mask[:, None, :]
        np.einsum("fii->fi", information)[...] += self.ridge + ~free_mask
        return information

    def evaluate(self, coefficients: Array) -> Array:
        """Compute the penalty for each row of `coefficients`."""
        magnitude = np.abs(coefficients)
        return np.vecdot(0.5 * self.ridge * magnitude + self.lasso, magnitude)

    def penalise_gradient(self, coefficients: Array, gradient: Array) -> Array:
        """Convert the log-likelihood's `gradient` to the penalised objective's pseudo-gradient.

        This is the subgradient of minimum norm, and so the direction of steepest ascent
        (Andrew and Gao 2007). It is zero exactly where the optimality conditions hold, including at
        zero coefficients, where the lasso is not differentiable.
        """
        smooth_gradient = gradient - self.ridge * coefficients
        if not self.lasso.any():
            return smooth_gradient
        subgradient_at_zero = np.clip(smooth_gradient, -self.lasso, self.lasso)
        return smooth_gradient - np.where(
            coefficients == 0, subgradient_at_zero, self.lasso * np.sign(coefficients)
        )
