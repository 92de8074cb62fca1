"""Reparameterise a design matrix, so that a fit is invariant to units and reference levels."""

from dataclasses import dataclass, replace

import numpy as np

from ecostudy.occupancy.survey.formula.design import Design, TermBlock
from ecostudy.typing import Array

_ALIAS_TOLERANCE = 1e-7  # a column this close to the span of the others is aliased
_ROUNDING_TOLERANCE = 1e-6  # a smaller relative weight in a combination is rounding error


@dataclass(frozen=True)
class Scaling:
    """A linear reparameterisation of a design matrix.

    The model is fitted to `columns = matrix @ unscaling_matrix`. The coefficients of `matrix` are
    `unscaling_matrix @ fitted_coefficients + shift`.
    """

    unscaling_matrix: Array  # (terms, fitted columns); an aliased term has a row of zeros
    columns: Array  # (rows, fitted columns)
    column_units: Array  # the scale of each fitted column, in the user's units
    null_space: Array  # (fitted columns, n): orthonormal directions that change no coefficient
    dependencies: Array  # (terms, n): combinations of terms that are zero in every fitted row
    has_intercept: bool  # whether the first fitted column is a constant
    offset: Array  # (rows,): centred, if an intercept can absorb its mean
    shift: Array  # (terms,): the correction of the user's coefficients for that mean

    def is_estimable(self, rows: Array) -> Array:
        """Whether each of `rows`, of shape (n, terms), lies in the fitted row space."""
        magnitude = np.abs(rows) @ np.abs(self.dependencies)
        return (np.abs(rows @ self.dependencies) <= _ROUNDING_TOLERANCE * magnitude).all(axis=1)

    @property
    def is_confounded(self) -> Array:
        """Per term, whether it is collinear with others and identified only by the penalty."""
        is_fitted = self.unscaling_matrix.any(axis=1)
        is_involved = self.dependencies != 0
        return is_involved[:, ~is_involved[~is_fitted].any(axis=0)].any(axis=1)


def scale_design(design: Design, is_penalised: bool, standardise: bool = True) -> Scaling:
    """Centre and standardise the columns of `design`.

    Without a penalty the columns are also orthogonalised by QR decomposition. The model is
    invariant to that, and collinear columns such as year and year² become well conditioned.
    """
    matrix, has_intercept = design.matrix, design.formula.has_intercept
    mean = matrix.mean(axis=0) * has_intercept
    mean[0] = 0.0
    centred = matrix - mean
    sd = _compute_column_sd(centred)
    if has_intercept:
        sd[0] = 1.0
    is_varying = sd > 1e-12 * np.abs(mean)
    sd[~is_varying] = 1.0
    standardised = centred / sd * is_varying
    independent_indices, triangular_factor = _find_independent_columns(
        standardised, np.flatnonzero(is_varying)
    )
    if not is_penalised:
        transform = np.zeros((len(mean), len(independent_indices)))
        transform[independent_indices] = np.linalg.inv(triangular_factor)
    elif standardise and has_intercept and not design.is_plain_sum:
        transform = _build_penalised_basis(design, standardised) * is_varying[:, None]
    else:
        transform = np.eye(len(mean))[:, is_varying]

    def unscale_weights(weights: Array) -> Array:
        weights = weights / sd[:, None]
        weights[0] -= mean @ weights
        return weights

    dependencies = unscale_weights(_compute_dependencies(standardised, independent_indices))
    rounding_error = _ROUNDING_TOLERANCE * (np.abs(mean) @ np.abs(dependencies))
    dependencies[0, np.abs(dependencies[0]) <= rounding_error] = 0.0
    offset_mean = design.offset.mean() * has_intercept
    has_unit_scale = standardise or not is_penalised
    rank = len(independent_indices)
    scaling = Scaling(
        unscaling_matrix=unscale_weights(transform),
        columns=standardised @ transform,
        column_units=np.ones(transform.shape[1]) if has_unit_scale else sd[is_varying],
        null_space=_compute_null_space(transform) if is_penalised else np.zeros((rank, 0)),
        dependencies=dependencies,
        has_intercept=has_intercept,
        offset=design.offset - offset_mean,
        shift=-offset_mean * np.eye(len(mean))[0],
    )
    if has_intercept or (is_penalised and not standardise):
        return scaling
    independent = standardised[:, independent_indices]
    constant_weights = np.linalg.lstsq(independent, np.ones(len(matrix)))[0]
    if np.abs(independent @ constant_weights - 1).max() > _ALIAS_TOLERANCE:
        return scaling
    # As in habitat − 1, the columns span a constant: fit the equivalent model with an intercept.
    intercept_scaling = scale_design(design.add_intercept(), is_penalised)
    if len(intercept_scaling.dependencies) - intercept_scaling.dependencies.shape[1] != rank:
        return scaling  # with an intercept, R codes some interaction with fewer columns
    weights = np.zeros((len(mean), intercept_scaling.columns.shape[1]))
    weights[independent_indices] = np.linalg.lstsq(independent, intercept_scaling.columns)[0]
    unscaling_matrix = unscale_weights(weights)
    return replace(
        intercept_scaling,
        unscaling_matrix=unscaling_matrix,
        null_space=_compute_null_space(weights),
        dependencies=dependencies,
        shift=-design.offset.mean() * unscaling_matrix[:, 0],
    )


def _compute_null_space(transform: Array) -> Array:
    """Compute an orthonormal basis, as columns, of the null space of `transform`."""
    norms = np.linalg.norm(transform, axis=0)
    _, singular_values, right_vectors = np.linalg.svd(transform / norms)
    return np.linalg.qr(right_vectors[(singular_values > 1e-12).sum() :].T / norms[:, None]).Q


def _compute_column_sd(centred: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", centred, centred) / max(1, len(centred) - 1))


def _find_independent_columns(standardised: Array, indices: Array) -> tuple[Array, Array]:
    """Return the `indices` of columns independent of earlier ones, and the R factor of their QR."""
    row_count = len(standardised)
    factor = np.linalg.qr(standardised[:, indices], mode="r") / np.sqrt(row_count)
    while True:
        pivots = np.zeros(len(indices))
        pivots[:row_count] = np.diag(factor)
        if np.abs(pivots).min() > _ALIAS_TOLERANCE:
            return indices, factor[: len(indices)] * np.sign(pivots)[:, None]
        aliased_index = np.argmax(np.abs(pivots) <= _ALIAS_TOLERANCE)
        indices = np.delete(indices, aliased_index)
        factor = np.linalg.qr(np.delete(factor, aliased_index, axis=1), mode="r")


def _compute_dependencies(standardised: Array, independent_indices: Array) -> Array:
    """Express each aliased column minus its combination of independent ones, as column weights."""
    dependencies = np.delete(np.eye(standardised.shape[1]), independent_indices, axis=1)
    if dependencies.size:
        dependencies[independent_indices] = -_solve_weights(
            standardised[:, independent_indices], standardised @ dependencies
        )
    return dependencies


def _solve_weights(columns: Array, targets: Array) -> Array:
    """Regress each of `targets` on `columns`, and set weights that are rounding error to zero."""
    weights = np.linalg.lstsq(columns, targets, rcond=1e-11)[0]
    weights[np.abs(weights) <= _ROUNDING_TOLERANCE * np.abs(weights).max(axis=0, initial=0.0)] = 0.0
    return weights


def _build_penalised_basis(design: Design, standardised: Array) -> Array:
    """Return the weights of the `standardised` columns that give the columns to penalise.

    A square or product is residualised on its lower-order terms, which makes it invariant to shifts
    of a covariate. Every level of a factor is penalised equally, so that none is the reference.
    """
    term_count = standardised.shape[1]
    shift_dependencies = _find_shift_dependencies(design, standardised)
    basis = [np.eye(term_count)[:, :1]]
    for block in design.blocks:
        residual_weights = np.eye(term_count)[:, block.column_indices]
        is_lower_order = np.zeros_like(residual_weights, dtype=bool)
        is_lower_order[block.lower_order_indices] = True
        is_lower_order |= shift_dependencies[:, block.column_indices]
        for weights, lower_order_mask in zip(residual_weights.T, is_lower_order.T, strict=True):
            if lower_order_mask.any():
                projection = np.linalg.lstsq(
                    standardised[:, lower_order_mask], standardised @ weights, rcond=1e-11
                )[0]
                weights[lower_order_mask] = -projection
        if block.indicator_columns.shape[1] > len(block.column_indices):
            residual_weights = _compute_level_weights(standardised, block, residual_weights)
        columns = standardised @ residual_weights
        sd = _compute_column_sd(columns)
        is_nonzero = sd > 1e-9 * np.abs(residual_weights).max(axis=0)
        columns = columns[:, is_nonzero] / sd[is_nonzero]
        # A factor with two levels gives the same column twice.
        is_duplicate = np.abs(columns.T @ columns) > (1 - 1e-9) * (len(columns) - 1)
        is_distinct = ~np.tril(is_duplicate, -1).any(axis=1)
        basis.append((residual_weights[:, is_nonzero] / sd[is_nonzero])[:, is_distinct])
    return np.hstack(basis)


def _compute_level_weights(standardised: Array, block: TermBlock, column_weights: Array) -> Array:
    """Return the weights that give each level's indicator, residualised on lower-order terms.

    `column_weights` are the corresponding weights for each of `block.column_indices`.
    """
    levels = block.indicator_columns - block.indicator_columns.mean(axis=0)

    def is_exact(approximation: Array) -> bool:
        residual_sd = _compute_column_sd(levels - approximation)
        return bool((residual_sd <= _ROUNDING_TOLERANCE * _compute_column_sd(levels)).all())

    span = standardised[:, [*block.column_indices, *block.lower_order_indices]]
    span_weights = _solve_weights(span, levels)
    if not is_exact(span @ span_weights):
        # In x:g + x:h, the reference level of h is a combination that involves x:g.
        weights = _solve_weights(standardised, levels)
        if is_exact(standardised @ weights):
            lower_order = standardised[:, block.lower_order_indices]
            projection = np.linalg.lstsq(lower_order, levels, rcond=1e-11)[0]
            weights[block.lower_order_indices] -= projection
            return weights
    return column_weights @ span_weights[: len(block.column_indices)]


def _find_shift_dependencies(design: Design, standardised: Array) -> Array:
    """Return a (terms, terms) mask: whether shifting a covariate adds column i to column j."""
    is_dependent = np.zeros((standardised.shape[1],) * 2, dtype=bool)
    for shifted in design.iterate_shifted_matrices():
        change = np.nan_to_num(shifted - design.matrix, posinf=0.0, neginf=0.0)
        centred = change - change.mean(axis=0)
        changed_indices = np.flatnonzero(
            _compute_column_sd(centred) > 1e-11 * np.abs(shifted).max(axis=0)
        )
        if len(changed_indices):
            weights = _solve_weights(standardised, centred[:, changed_indices])
            residual_sd = _compute_column_sd(centred[:, changed_indices] - standardised @ weights)
            # A term such as a logarithm leaves the span: that model is not shift-invariant.
            is_polynomial = residual_sd <= 1e-4 * _compute_column_sd(centred[:, changed_indices])
            is_polynomial &= weights[changed_indices, np.arange(len(changed_indices))] == 0
            is_dependent[:, changed_indices] |= (weights != 0) & is_polynomial
    return is_dependent
