"""Benchmark boosting against scikit-learn's trees and LightGBM.

All implementations use the same initial fits, stage count, folds and held-out score.
"""

import tracemalloc
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.special import expit

from benchmarks.timing import BenchmarkRow, measure_min_time
from ecostudy.occupancy.model.flexible.boosting import LEARNING_RATE
from ecostudy.occupancy.model.flexible.folds import Folds, compute_site_mask
from ecostudy.occupancy.model.flexible.oblivious import BIN_COUNT, LEAF_PENALTY, MIN_LEAF_WEIGHT
from ecostudy.occupancy.model.flexible.trees import run_boosting
from ecostudy.occupancy.model.flexible.warm_start import fit_ridge_start
from ecostudy.occupancy.model.nonlinear_generators import compute_step_logits
from ecostudy.occupancy.model.predictors import PredictorModel
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.simulate import draw_survey_from_model

STAGE_COUNT, FOLD_COUNT, VISIT_COUNT = 100, 5, 3
SITE_COUNTS = (250, 1_000, 5_000, 50_000)


def simulate_survey(site_count):
    """Simulate a batch of one survey whose logits are step functions of the covariates."""
    generating_model = PredictorModel(
        np.array([[compute_step_logits]]), np.full((1, 1, 18), np.nan)
    )
    arrays = draw_survey_from_model(
        np.random.default_rng(site_count), generating_model, (9, 9), (site_count, VISIT_COUNT)
    )
    return SurveyData(*(values[None] for values in arrays[:3]))


class FoldSites:
    """The training or held-out sites of one fold, with their current logits.

    `covariates` and `logits` are indexed by submodel: 0 for occupancy and 1 for detection.
    """

    def __init__(self, data, fold, initial_coefficients):
        is_surveyed = compute_site_mask(data)[fold]
        x, w = data.site_design[fold, is_surveyed], data.visit_design[fold, is_surveyed]
        self.y = np.ascontiguousarray(data.observed[fold, is_surveyed].T)
        self.undetected = self.y.sum(axis=0) == 0
        designs = x, w.transpose(1, 0, 2).reshape(self.y.size, -1)
        self.covariates = [
            np.ascontiguousarray(design[:, 1:], dtype=np.float32) for design in designs
        ]
        self.logits = [
            design @ coefficients[fold]
            for design, coefficients in zip(designs, initial_coefficients, strict=True)
        ]

    def compute_probabilities(self):
        """Return ψ, p, P(history, occupied) and P(history); p has shape (visits, sites)."""
        occupancy, detection = expit(self.logits[0]), expit(self.logits[1]).reshape(self.y.shape)
        joint_occupied = occupancy * np.abs(1 - self.y - detection).prod(axis=0)
        return (
            occupancy,
            detection,
            joint_occupied,
            joint_occupied + (1 - occupancy) * self.undetected,
        )

    def compute_derivatives(self, submodel):
        """Return the log-likelihood's gradient and Newton weights for `submodel`'s logits."""
        occupancy, detection, joint_occupied, likelihood = self.compute_probabilities()
        posterior = joint_occupied / likelihood
        if submodel == 0:
            return posterior - occupancy, occupancy * (1 - occupancy)
        weight = posterior * detection * (1 - detection)
        return (posterior * (self.y - detection)).ravel(), weight.ravel()

    def compute_log_likelihood(self):
        return np.log(self.compute_probabilities()[3]).sum()


def boost_with_scikit_learn(training, held_out):
    """Boost depth-2 regression trees with Newton steps; return the held-out log-likelihood."""
    from sklearn.tree import DecisionTreeRegressor

    rng, site_count = np.random.default_rng(0), len(training.undetected)
    for _ in range(STAGE_COUNT):
        subsample_mask = rng.permutation(site_count) < site_count // 2
        for submodel, rows in enumerate((subsample_mask, np.tile(subsample_mask, VISIT_COUNT))):
            gradient, weight = (values[rows] for values in training.compute_derivatives(submodel))
            tree = DecisionTreeRegressor(max_depth=2, random_state=0)
            tree.fit(training.covariates[submodel][rows], gradient, check_input=False)
            leaves = [
                tree.apply(sites.covariates[submodel], check_input=False)
                for sites in (training, held_out)
            ]
            sums = [np.bincount(leaves[0][rows], values, 7) for values in (gradient, weight)]
            step = LEARNING_RATE * sums[0] / (sums[1] + LEAF_PENALTY)
            training.logits[submodel] += step[leaves[0]]
            held_out.logits[submodel] += step[leaves[1]]
        score = held_out.compute_log_likelihood()
    return score


def boost_with_lightgbm(training, held_out):
    """Boost with LightGBM and a custom objective; return the held-out log-likelihood."""
    import lightgbm

    options = {
        **{"objective": "none", "metric": "none", "verbose": -1, "num_threads": 1},
        **{"max_depth": 2, "num_leaves": 4, "max_bin": BIN_COUNT, "learning_rate": LEARNING_RATE},
        **{"lambda_l2": LEAF_PENALTY, "min_sum_hessian_in_leaf": MIN_LEAF_WEIGHT},
        **{"min_data_in_leaf": 1, "bagging_fraction": 0.5, "bagging_freq": 1},
        "force_row_wise": True,
    }
    boosters = []
    for submodel in range(2):
        training_set = lightgbm.Dataset(
            training.covariates[submodel], init_score=training.logits[submodel]
        )
        boosters.append(lightgbm.Booster(options, training_set))
        validation_set = training_set.create_valid(
            held_out.covariates[submodel], init_score=held_out.logits[submodel]
        )
        boosters[submodel].add_valid(validation_set, "held out")

    def build_logit_recorder(sites, submodel):
        def record_logits(logits, _):  # LightGBM passes its current logits to metrics
            sites.logits[submodel] = logits
            return []

        return record_logits

    for _ in range(STAGE_COUNT):
        for submodel, booster in enumerate(boosters):
            gradient, weight = training.compute_derivatives(submodel)
            booster.update(fobj=lambda *_, derivatives=(-gradient, weight): derivatives)
            booster.eval_train(build_logit_recorder(training, submodel))
            booster.eval_valid(build_logit_recorder(held_out, submodel))
        score = held_out.compute_log_likelihood()
    return score


PEERS = {
    "scikit-learn trees": ("sklearn", boost_with_scikit_learn, 20),
    "LightGBM": ("lightgbm", boost_with_lightgbm, 2),
}


def benchmark_stages(site_counts=SITE_COUNTS):
    """Time boosting at each size, including binning but excluding the shared ridge fits."""
    for site_count in site_counts:
        folds = Folds.from_data(simulate_survey(site_count), FOLD_COUNT)
        data = folds.take_training(), folds.take_held_out()
        initial_coefficients = fit_ridge_start(data[0])
        seconds, boosted = measure_min_time(
            partial(run_boosting, folds, initial_coefficients, STAGE_COUNT), 9
        )
        for name, (module, peer, target) in PEERS.items():
            workload = (
                f"Kernel: {STAGE_COUNT} stages of trees in {FOLD_COUNT} folds, {site_count:,} sites"
            )
            if not find_spec(module):
                yield BenchmarkRow(workload, name, seconds, None, target)
                continue
            peer_seconds, score = measure_min_time(
                partial(score_folds, peer, data, initial_coefficients)
            )
            scores = (
                f"held-out log score {boosted.scores[0] / site_count:.3f}"
                f" and {score / site_count:.3f}"
            )
            yield BenchmarkRow(workload, name, seconds, peer_seconds, target, scores)


def benchmark_scaling(small_site_count=5_000, large_site_count=50_000):
    """Check that time and peak memory grow at most linearly over a tenfold increase in sites."""
    measurements = []
    for site_count in (large_site_count, small_site_count):
        folds = Folds.from_data(simulate_survey(site_count), FOLD_COUNT)

        def fit_trees(folds=folds):
            return run_boosting(folds, fit_ridge_start(folds.take_training()), STAGE_COUNT)

        seconds = measure_min_time(fit_trees)[0]
        tracemalloc.start()
        fit_trees()
        measurements.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    (large_seconds, large_mb), (small_seconds, small_mb) = measurements
    workload = f"Kernel: the start and {STAGE_COUNT} stages, {large_site_count:,} sites"
    memory_note = f"peak memory {large_mb:.0f} MB and {small_mb:.0f} MB"
    yield BenchmarkRow(
        workload,
        f"the same on {small_site_count:,}",
        large_seconds,
        small_seconds,
        12,
        memory_note,
        is_upper_bound=True,
    )


def score_folds(peer, data, initial_coefficients):
    """Run `peer` on every fold and return the total held-out log-likelihood."""
    return sum(
        peer(*(FoldSites(subset, fold, initial_coefficients) for subset in data))
        for fold in range(FOLD_COUNT)
    )
