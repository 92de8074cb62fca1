"""Reference nonlinear and local models, fitted one series at a time, and test series for them."""

from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from ecostudy import Candidate
from ecostudy.population.model.family import Transitions

SHAPE_RANGES = {"theta_logistic": (0.05, 10), "hassell": (1e-3, 1e3), "beverton_holt": (1e-3, 1e3)}


def simulate_difficult_series(rng, series_count, step_count, covariate_count=0):
    """Simulate five kinds of series in rotation.

    They are: near equilibrium (an ill-conditioned fit), recovering, chaotic, Hassell cycles and
    random walks.
    """
    kind = np.arange(series_count) % 5

    def draw_by_kind(*ranges):
        return rng.uniform(*np.array(ranges)[kind].T)

    rate = draw_by_kind((0.1, 0.8), (0.2, 0.6), (2.7, 3.4), (1, 5), (0, 0))
    power = draw_by_kind((0.3, 2), (0.3, 4), (0.9, 1.1), (1, 8), (1, 1))
    noise = draw_by_kind((0.005, 0.1), (0.02, 0.2), (0.01, 0.2), (0.02, 0.5), (0.05, 0.5))
    log_size = np.empty((series_count, step_count + 1))
    log_size[:, 0] = draw_by_kind((0, 0), (-4, -1), (-1, 0), (-2, 0), (0, 0))
    covariates = rng.normal(size=(covariate_count, series_count, step_count))
    shocks = noise[:, None] * (
        rng.normal(size=(series_count, step_count)) + 0.5 * covariates.sum(axis=0)
    )
    for step in range(step_count):
        size = np.exp(log_size[:, step])
        hassell = rate - power * np.log1p(np.expm1(rate / power) * size)
        growth = np.where(kind == 3, hassell, rate * (1 - size**power))
        log_size[:, step + 1] = log_size[:, step] + growth + shocks[:, step]
    return Transitions(log_size[:, :-1] + np.log(500), covariates, np.diff(log_size))


def iterate_series(data):
    """Yield each series' N, (steps, covariates) covariates and growth."""
    return zip(np.exp(data.log_size), data.covariates.transpose(1, 2, 0), data.growth, strict=True)


def compute_curve_terms(name, size, shape):
    """Return the density term and its derivative with respect to ln shape, for scaled N."""
    if name == "theta_logistic":
        return size**shape, shape * np.log(size) * size**shape
    return np.log1p(shape * size), shape * size / (1 + shape * size)


def fit_fixed_shape(name, size, covariates, growth, shape):
    """Return the coefficients (a, the covariate effects, then any b) and the residual sum."""
    term = compute_curve_terms(name, size / size.max(), shape)[0]
    design = np.column_stack([np.ones(len(size)), covariates])
    if name == "beverton_holt":
        growth = growth + term
    else:
        design = np.column_stack([design, term])
    coefficients = np.linalg.lstsq(design, growth)[0]
    return coefficients, np.sum((growth - design @ coefficients) ** 2)


def fit_with_scipy(name, size, covariates, growth, start=1.0, **options):
    """Return the residual sum from `least_squares`, with initial shape `start`."""
    linear, relative = np.column_stack([np.ones(len(size)), covariates]), size / size.max()
    has_free_coefficient, width = name != "beverton_holt", linear.shape[1]

    def compute_residuals(point):
        term = compute_curve_terms(name, relative, np.exp(point[-1]))[0]
        return linear @ point[:width] + (point[-2] if has_free_coefficient else -1) * term - growth

    def compute_jacobian(point):
        term, slope = compute_curve_terms(name, relative, np.exp(point[-1]))
        return np.column_stack(
            [linear, term, point[-2] * slope] if has_free_coefficient else [linear, -slope]
        )

    initial_point = np.r_[fit_fixed_shape(name, size, covariates, growth, start)[0], np.log(start)]
    bounds = np.full((2, len(initial_point)), np.inf) * [[-1], [1]]
    bounds[:, -1] = np.log(SHAPE_RANGES[name])
    initial_point[-1] = np.clip(initial_point[-1], *bounds[:, -1])
    return (
        2
        * least_squares(compute_residuals, initial_point, compute_jacobian, bounds, **options).cost
    )


def fit_multistart(name, size, covariates, growth, start_count=5):
    """Return the lowest residual sum over starts that span the shape range, including its ends."""
    shapes = np.geomspace(*SHAPE_RANGES[name], start_count)
    options = {"ftol": 1e-10, "xtol": 1e-10, "gtol": 1e-12, "max_nfev": 60}
    return min(fit_with_scipy(name, size, covariates, growth, shape, **options) for shape in shapes)


def fit_multibracket(name, size, covariates, growth, bracket_count=5):
    """Minimise the profiled residual sum by Brent's method in each subinterval of the range.

    Unlike a joint search, it does not stall where the coefficients are strongly correlated.
    """
    basis = np.linalg.qr(np.column_stack([np.ones(len(size)), covariates]))[0]
    annihilator, relative = np.eye(len(size)) - basis @ basis.T, size / size.max()
    response = annihilator @ growth

    def compute_residual_sum(log_shape):
        shape = np.exp(log_shape)
        term = annihilator @ (
            relative**shape if name == "theta_logistic" else np.log1p(shape * relative)
        )
        coefficient = -1 if name == "beverton_holt" else term @ response / (term @ term)
        residual = response - coefficient * term
        return residual @ residual

    edges = np.linspace(*np.log(SHAPE_RANGES[name]), bracket_count + 1)
    minima = [minimize_scalar(compute_residual_sum, bounds=ends).fun for ends in pairwise(edges)]
    return min(*minima, *map(compute_residual_sum, edges))


def build_linear_candidate(parameter_count):
    """Build a linear plug-in with `parameter_count` coefficients, on skewed, correlated inputs."""

    def build_design(counts, x):
        inputs = [np.sqrt(counts), *x.T]
        products = [a * b for a, b in combinations_with_replacement(inputs, 2)]
        return np.column_stack([np.ones(len(counts)), *inputs, *products][:parameter_count])

    def fit(counts, x, growth):
        coefficients = np.linalg.lstsq(build_design(counts, x), growth)[0]
        return lambda counts, x: build_design(counts, x) @ coefficients

    return Candidate(fit, parameters=parameter_count)


def compute_local_risk(criterion, design, growth, residual_sum):
    """Return the risk that `criterion` estimates for one neighbourhood's least-squares fit."""
    k, parameter_count = design.shape
    p, risk = parameter_count / k, residual_sum / k
    if criterion == "LOO":
        inverse = np.linalg.pinv(design)
        one_minus_leverage = 1 - (design * inverse.T).sum(axis=1)
        errors = growth - design @ (inverse @ growth)
        return (
            np.mean((errors / one_minus_leverage) ** 2)
            if one_minus_leverage.min() > 1e-9
            else np.inf
        )
    if criterion == "SRM":
        denominator = 1 - np.sqrt(p - p * np.log(p) + np.log(k) / (2 * k))
        return risk / denominator if denominator > 0 else np.inf
    if criterion == "FPE":
        return risk * (1 + p) / (1 - p)
    if criterion == "SIC":
        return risk * (1 + np.log(k) / 2 * p / (1 - p))
    return risk * np.exp({"AIC": 2, "BIC": np.log(k)}[criterion] * (parameter_count + 1) / k)


def forecast_local(criterion, size, covariates, growth, state):
    """Return the forecast at `state` (N, then the covariates), its neighbour count and degree."""
    inputs = np.column_stack([size, covariates])
    offsets = (inputs - state) / inputs.std(axis=0)
    distance = np.linalg.norm(offsets, axis=1)
    order = np.argsort(distance)
    distance, growth = distance[order], growth[order]
    columns = np.column_stack([np.ones(len(size)), offsets[order]])
    best_risk, best = np.inf, (np.nan, 0, 0)
    for degree, width in enumerate([1, columns.shape[1]]):
        for k in range(max(4, width + 2), len(size) + 1):
            if k < len(size) and distance[k] - distance[k - 1] < 1e-9:
                continue
            design = columns[:k, :width]
            coefficients, squares, rank, _ = np.linalg.lstsq(design, growth[:k], rcond=1e-10)
            if rank == width:
                risk = compute_local_risk(criterion, design, growth[:k], squares[0])
                if risk < best_risk:
                    best_risk, best = risk, (coefficients[0], k, degree)
    return best
