"""Boosted trees for both occupancy submodels, with early stopping by cross-validation.

Each fold is boosted from a ridge fit to its own training sites. The folds of a survey stop at the
same stage, which maximises their total held-out log-likelihood. The fitted logits are the mean over
the folds.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.flexible.boosting import Booster, Trees
from ecostudy.occupancy.model.flexible.folds import BLOCKS_PER_FOLD, Folds
from ecostudy.occupancy.model.flexible.oblivious import TreeEnsemble
from ecostudy.occupancy.model.flexible.result import FlexibleFit
from ecostudy.occupancy.model.flexible.warm_start import fit_ridge_start
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.typing import Array

MAX_STAGES = 1000
EARLY_STOPPING_STAGES = 30  # stop after this many stages without a better held-out score
_BATCH_CELLS = 1_000_000  # covariate values per batch


class BoostingResult(NamedTuple):
    """The trees of every stage, and each survey's best stage."""

    trees: list[Trees]  # per submodel; the leading axes are (stages, folds)
    stage_counts: Array  # (surveys,): the number of stages to keep
    scores: Array  # (surveys,): the held-out log-likelihood at that stage


def fit_trees(
    data: SurveyData, fold_count: int, stage_count: int | None = None
) -> list[FlexibleFit]:
    """Fit boosted trees to each survey. A `stage_count` disables early stopping."""
    results = []
    cells_per_survey = fold_count * (data.site_design[0].size + data.visit_design[0].size)
    for batch in split_batches(len(data), _BATCH_CELLS // cells_per_survey):
        folds = Folds.from_data(data.take(batch), fold_count)
        starts = fit_ridge_start(folds.take_training())
        boosting = run_boosting(folds, starts, stage_count)
        for survey, best_stage in enumerate(boosting.stage_counts.tolist()):
            fold_slice = slice(survey * fold_count, (survey + 1) * fold_count)
            occupancy, detection = (
                _average_ensembles(
                    start[fold_slice],
                    Trees(*(field[:best_stage, fold_slice] for field in submodel_trees)),
                )
                for start, submodel_trees in zip(starts, boosting.trees, strict=True)
            )
            is_improving = best_stage > MAX_STAGES - EARLY_STOPPING_STAGES
            status = Status.STOPPED_EARLY if is_improving else Status.CONVERGED
            fit = FlexibleFit(
                kind="trees",
                occupancy=occupancy,
                detection=detection,
                status=status if np.isfinite(boosting.scores[survey]) else Status.FAILED,
                lambdas=None,
                stage_count=best_stage,
                tuning_score=float(boosting.scores[survey]),
                refit=partial(fit_trees, fold_count=fold_count, stage_count=best_stage),
            )
            results.append(fit)
    return results


def run_boosting(
    folds: Folds, starts: tuple[Array, Array], stage_count: int | None = None
) -> BoostingResult:
    """Boost all folds from `starts`, each submodel's (folds, terms) coefficients.

    A survey leaves the batch after `EARLY_STOPPING_STAGES` stages without improvement, unless
    `stage_count` fixes the number of stages.
    """
    fold_count = folds.folds_per_survey
    max_stages = MAX_STAGES if stage_count is None else stage_count
    booster = Booster.from_data(folds.take_sites(slice(None)), starts, fold_count)
    shape = max_stages, len(folds)
    all_trees = [
        Trees(np.zeros((*shape, 2), int), np.zeros((*shape, 2)), np.zeros((*shape, 4)))
        for _ in starts
    ]
    active, rows = np.arange(len(folds) // fold_count), np.arange(len(folds))
    best_stages = np.zeros(len(active), dtype=int)
    with np.errstate(all="ignore"):
        best_scores = booster.score_held_out().reshape(-1, fold_count).sum(axis=1)
        for stage, blocks in enumerate(draw_stage_blocks(fold_count)[:max_stages], start=1):
            for stored, stage_trees in zip(all_trees, booster.run_stage(blocks), strict=True):
                for field, values in zip(stored, stage_trees, strict=True):
                    field[stage - 1, rows] = values
            score = booster.score_held_out().reshape(-1, fold_count).sum(axis=1)
            is_better = (score > best_scores[active]) | (stage_count is not None)
            best_scores[active[is_better]], best_stages[active[is_better]] = score[is_better], stage
            is_active = best_stages[active] > stage - EARLY_STOPPING_STAGES
            if not is_active.all():
                if not is_active.any():
                    break
                fold_mask = is_active.repeat(fold_count)
                active, rows, booster = active[is_active], rows[fold_mask], booster.take(fold_mask)
    return BoostingResult(all_trees, best_stages, best_scores)


@cache
def draw_stage_blocks(fold_count: int) -> Array:
    """Draw the (stages, blocks) indices of the half of the training blocks used at each stage.

    The seed is fixed, so that no fit depends on its batch.
    """
    block_count = (fold_count - 1) * BLOCKS_PER_FOLD
    order = np.random.default_rng(0).random((MAX_STAGES, block_count)).argsort(axis=1)
    return np.sort(order[:, : block_count // 2], axis=1)


def _average_ensembles(starts: Array, fold_trees: Trees) -> TreeEnsemble:
    """Combine the folds of one survey into an ensemble that predicts their mean logit.

    In an intercept-only submodel, the splits refer to the intercept column.
    """
    column = np.minimum(fold_trees.column.reshape(-1, 2) + 1, starts.shape[1] - 1)
    leaves = fold_trees.leaves.reshape(-1, 4) / len(starts)
    return TreeEnsemble(starts.mean(axis=0), column, fold_trees.cut.reshape(-1, 2), leaves)
