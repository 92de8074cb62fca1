"""Input and output types of all families of growth models. Growth is ln(N[t+1] / N[t])."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ecostudy.typing import Array

# Maps (ln N, covariates) to expected growth. Axis 0 of the second indexes the covariates.
Growth = Callable[[Array, Array], Array]


class Transitions(NamedTuple):
    """A batch of series, as transitions from one year to the next."""

    log_size: Array  # (series, steps): ln N at the start of each step
    covariates: Array  # (covariates, series or 1, steps)
    growth: Array  # (series, steps)

    def take(self, rows: Array) -> Transitions:
        """Select the series at `rows`. Covariates that all series share remain shared."""
        shared = self.covariates.shape[1] == 1
        covariates = self.covariates if shared else self.covariates[:, rows]
        return Transitions(self.log_size[rows], covariates, self.growth[rows])


class CandidateFits(NamedTuple):
    """The fits of several candidate models to a batch of series.

    Arrays have shape (candidates, series), and are NaN where the data do not identify a fit.
    """

    empirical_risk: Array  # the mean squared residual
    parameter_count: Array  # (candidates, 1)
    vc_dimension: Array  # (candidates, 1): the VC dimension that SRM uses
    slope: Array  # of growth against ln N at the largest N, averaged over the steps
    loo_risk: Array | None  # the leave-one-out mean squared error, if requested
    growth: Growth  # takes (candidates, series) ln N and (covariates, series)
    has_failed: Array  # (series,): some candidate's fit failed, so selection would be biased


# Maps (the candidates' specifications, transitions, whether to compute `loo_risk`) to their fits.
Family = Callable[[Sequence, Transitions, bool], CandidateFits]


class ModelSpec(NamedTuple):
    """A named candidate model, and the family that fits it.

    Fields that the public `ecostudy.Candidate` also has keep the same names, so that callers can
    read them from either class.
    """

    name: str
    family: Family  # fits all of its candidates in one call, so that they can share work
    specification: Hashable  # identifies the model within its family
    parameters: int
    density_dependent: bool
    nests: tuple[str, ...] = ()  # names of the candidates that are special cases of this one


def fit_candidates(
    candidates: Sequence[ModelSpec], transitions: Transitions, leave_one_out: bool = False
) -> CandidateFits:
    """Fit `candidates` with one call per family, and return the results in the order given."""
    indices_by_family = defaultdict(list)
    for index, candidate in enumerate(candidates):
        indices_by_family[candidate.family].append(index)
    family_fits = [
        family([candidates[index].specification for index in indices], transitions, leave_one_out)
        for family, indices in indices_by_family.items()
    ]
    if len(family_fits) == 1:
        return family_fits[0]
    order = np.concatenate(list(indices_by_family.values())).argsort()

    def merge_rows(arrays: Iterable[Array]) -> Array:
        """Concatenate one array per family, and restore the order of `candidates`."""
        return np.concatenate(list(arrays))[order]

    def predict_growth(log_size: Array, covariates: Array) -> Array:
        pairs = zip(family_fits, indices_by_family.values(), strict=True)
        return merge_rows(fits.growth(log_size[rows], covariates) for fits, rows in pairs)

    loo_risks = (cast(Array, fits.loo_risk) for fits in family_fits)
    return CandidateFits(
        empirical_risk=merge_rows(fits.empirical_risk for fits in family_fits),
        parameter_count=merge_rows(fits.parameter_count for fits in family_fits),
        vc_dimension=merge_rows(fits.vc_dimension for fits in family_fits),
        slope=merge_rows(fits.slope for fits in family_fits),
        loo_risk=merge_rows(loo_risks) if leave_one_out else None,
        growth=predict_growth,
        has_failed=np.any([fits.has_failed for fits in family_fits], axis=0),
    )


def predict_candidate_growth(models: Sequence[Growth], log_size: Array, covariates: Array) -> Array:
    """Apply each of `models` to its row of `log_size`, to implement `CandidateFits.growth`."""
    pairs = zip(models, log_size, strict=True)
    return np.array([growth(row, covariates) for growth, row in pairs])


def compute_nesting_matrix(candidates: Sequence[ModelSpec]) -> Array:
    """Return a boolean matrix whose entry (i, j) is whether candidate i nests candidate j.

    It is the transitive closure of `ModelSpec.nests`, by Warshall's algorithm.
    """
    names = [candidate.name for candidate in candidates]
    nests = np.array([[name in candidate.nests for name in names] for candidate in candidates])
    for intermediate in range(len(names)):
        nests |= nests[:, intermediate, None] & nests[intermediate]
    return nests
