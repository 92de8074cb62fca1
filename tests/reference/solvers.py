"""Reference solvers, independent of the kernels, which solve one fit at a time with SciPy.

Tests compare the kernels with these, and the benchmarks time them as baselines.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


class Survey:
    """One survey, with a direct implementation of the occupancy likelihood."""

    def __init__(self, site_design, visit_design, observed):
        self.visit_mask = (~np.isnan(observed)).astype(float)
        self.y = np.nan_to_num(observed)
        self.x, self.w = site_design, visit_design.reshape(-1, visit_design.shape[-1])
        self.split, self.size = self.x.shape[1], self.x.shape[1] + self.w.shape[1]
        self.undetected = (self.y.sum(axis=1) == 0).astype(float)
        self.sign, self.is_complete = 2 * self.y - 1, bool(self.visit_mask.all())

    def build_penalty_weights(self, lambda_pair):
        """Expand a λ pair to one weight per coefficient, with 0 for the intercepts."""
        weights = np.repeat(
            np.asarray(lambda_pair, dtype=float), [self.split, self.size - self.split]
        )
        weights[[0, self.split]] = 0
        return weights

    def compute_probabilities(self, theta):
        """Return ψ, p, each site's likelihood and its posterior probability of occupancy."""
        occupancy = expit(self.x @ theta[: self.split])
        detection = expit(self.w @ theta[self.split :]).reshape(self.y.shape)
        outcome = 1 - self.y + self.sign * detection
        joint = occupancy * (outcome if self.is_complete else outcome**self.visit_mask).prod(axis=1)
        likelihood = np.maximum(joint + (1 - occupancy) * self.undetected, 1e-300)
        return occupancy, detection, likelihood, joint / likelihood

    def compute_loss(self, theta, ridge):
        """Return the ridge-penalised negative log-likelihood and its gradient."""
        occupancy, detection, likelihood, posterior = self.compute_probabilities(theta)
        residual = (self.y - detection) * posterior[:, None]
        residual = residual if self.is_complete else residual * self.visit_mask
        gradient = np.concatenate([(posterior - occupancy) @ self.x, residual.ravel() @ self.w])
        ridge_gradient = ridge * theta
        return 0.5 * ridge_gradient @ theta - np.log(likelihood).sum(), ridge_gradient - gradient


def solve_lbfgs(survey: Survey, lambda_pair, start, tolerance=1e-7):
    """Minimise the ridge-penalised loss by L-BFGS-B."""
    options = {"ftol": 0, "gtol": tolerance, "maxcor": 20}
    ridge = survey.build_penalty_weights(lambda_pair)
    return minimize(survey.compute_loss, start, (ridge,), "L-BFGS-B", jac=True, options=options).x


def solve_split_lbfgs(survey: Survey, lambda_pair, start, tolerance=1e-7, l1_ratio=0.5):
    """Minimise the elastic-net loss by L-BFGS-B, with θ = θ⁺ − θ⁻ and both parts non-negative."""
    weights, size = survey.build_penalty_weights(lambda_pair), survey.size
    lasso = np.tile(weights * l1_ratio, 2)

    def compute_loss(split_theta):
        value, gradient = survey.compute_loss(
            split_theta[:size] - split_theta[size:], weights * (1 - l1_ratio)
        )
        return value + lasso @ split_theta, np.concatenate([gradient, -gradient]) + lasso

    options = {"ftol": 0, "gtol": tolerance, "maxcor": 20}
    start, bounds = np.maximum(np.concatenate([start, -start]), 0), [(0, None)] * (2 * size)
    split_theta = minimize(
        compute_loss, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    ).x
    return split_theta[:size] - split_theta[size:]


def _take_newton_step(design, response, weight, ridge, theta):
    """Apply one Newton step of a weighted logistic regression with a ridge penalty."""
    probability = expit(design @ theta)
    gradient = (weight * (response - probability)) @ design - ridge * theta
    hessian = (design.T * (weight * probability * (1 - probability))) @ design + np.diag(
        ridge + 1e-12
    )
    return theta + np.linalg.solve(hessian, gradient)


def solve_em(
    survey: Survey, lambda_pair, start, tolerance=1e-9, newton_steps=1, max_iterations=3000
):
    """Run EM, with at most `newton_steps` Newton steps in each M step."""
    ridge, split, theta = survey.build_penalty_weights(lambda_pair), survey.split, start
    for _ in range(max_iterations):
        posterior = survey.compute_probabilities(theta)[3]
        weight = (survey.visit_mask * posterior[:, None]).ravel()
        alpha, beta = theta[:split], theta[split:]
        for _ in range(newton_steps):
            previous_newton = np.concatenate([alpha, beta])
            alpha = _take_newton_step(survey.x, posterior, 1.0, ridge[:split], alpha)
            beta = _take_newton_step(survey.w, survey.y.ravel(), weight, ridge[split:], beta)
            # The next Newton step would be about the square of this one.
            if not np.abs(np.concatenate([alpha, beta]) - previous_newton).max() > 1e-4:
                break
        previous, theta = theta, np.concatenate([alpha, beta])
        if not np.abs(theta - previous).max() >= tolerance or np.abs(theta).max() > 50:
            break
    return theta


def solve_squarem(
    survey: Survey, lambda_pair, start, tolerance=1e-9, newton_steps=1, max_cycles=1000
):
    """Run SQUAREM with scheme S3 and an adaptive maximum step length (Varadhan and Roland 2008)."""
    ridge, theta, max_length = survey.build_penalty_weights(lambda_pair), start, 1.0

    def apply_em_map(point):
        return solve_em(survey, lambda_pair, point, newton_steps=newton_steps, max_iterations=1)

    for _ in range(max_cycles):
        first_iterate = apply_em_map(theta)
        second_iterate = apply_em_map(first_iterate)
        if (
            not np.abs(second_iterate - first_iterate).max() >= tolerance
            or np.abs(second_iterate).max() > 50
        ):
            return second_iterate
        r, v = first_iterate - theta, second_iterate - 2 * first_iterate + theta
        length = max(1, min(np.sqrt(r @ r / (v @ v)), max_length, 2 / np.abs(r).max()))
        stabilised = apply_em_map(theta + 2 * length * r + length**2 * v)
        if (
            survey.compute_loss(stabilised, ridge)[0]
            <= survey.compute_loss(second_iterate, ridge)[0] + 1e-11
        ):
            theta, max_length = stabilised, max_length * (4 if length == max_length else 1)
        else:
            theta, max_length = second_iterate, max(1, length / 4)
    return theta


def solve_over_grid(solver, survey, lambdas, **options):
    """Solve at every λ pair with warm starts, in serpentine order from the strongest penalty."""
    occupancy_lambdas = sorted({lambda_pair[0] for lambda_pair in lambdas}, reverse=True)
    rank_and_direction = {
        value: (index, 1 if index % 2 else -1) for index, value in enumerate(occupancy_lambdas)
    }
    order = sorted(
        range(len(lambdas)),
        key=lambda i: (
            rank_and_direction[lambdas[i][0]][0],
            rank_and_direction[lambdas[i][0]][1] * lambdas[i][1],
        ),
    )
    fits, theta = np.empty((len(lambdas), survey.size)), np.zeros(survey.size)
    for index in order:
        fits[index] = solver(survey, lambdas[index], theta, **options)
        theta = fits[index] if np.abs(fits[index]).max() < 20 else theta
    return fits


def select_by_lstsq(table):
    """Return the (3, regressions) indices of the nested models that FPE, SIC and SRM select.

    A model with a positive density coefficient is discarded.
    """
    row_count = table.shape[2]
    p = np.arange(1, table.shape[1]) / row_count
    denominator = 1 - np.sqrt(p - p * np.log(p) + np.log(row_count) / (2 * row_count))
    with np.errstate(divide="ignore"):
        factors = np.array(
            [
                (1 + p) / (1 - p),
                1 + np.log(row_count) / 2 * p / (1 - p),
                1 / np.maximum(denominator, 0),
            ]
        )
    chosen = np.empty((3, len(table)), dtype=int)
    for index, columns in enumerate(table):
        risk = np.full(len(p), np.inf)
        for size in range(1, len(p) + 1):
            coefficients, residual = np.linalg.lstsq(columns[:size].T, columns[-1])[:2]
            if len(residual) and (size == 1 or coefficients[1] <= 0):
                risk[size - 1] = residual[0]
        chosen[:, index] = (factors * risk).argmin(axis=1)
    return chosen
