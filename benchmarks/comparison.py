"""Benchmark `compare_occupancy` on 256 models against a loop over unmarked's `occu`."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.timing import BenchmarkRow, measure_min_time, run_r_task
from ecostudy import compare_occupancy

SITE_COUNT, VISIT_COUNT = 250, 3


def _simulate_survey(site_covariate_count, visit_covariate_count, detection_intercept):
    """Return a wide frame, and the same data as arrays for R.

    Only the first two covariates of each submodel have non-zero coefficients.
    """
    rng = np.random.default_rng(7)
    x, w = (
        rng.normal(size=(SITE_COUNT, 1 + site_covariate_count)),
        rng.normal(size=(SITE_COUNT, VISIT_COUNT, 1 + visit_covariate_count)),
    )
    x[:, 0] = w[..., 0] = 1
    occupied = rng.random(SITE_COUNT) < expit(x[:, :3] @ [0.3, 1, -0.5])
    y = (
        rng.random((SITE_COUNT, VISIT_COUNT))
        < expit(w[..., :3] @ [detection_intercept, 0.6, 0.3][: 1 + visit_covariate_count])
    ) & occupied[:, None]
    columns = {f"x{k}": x[:, k] for k in range(1, 1 + site_covariate_count)}
    for visit in range(VISIT_COUNT):
        columns[f"y.{visit + 1}"] = y[:, visit] * 1
        columns |= {
            f"w{k}.{visit + 1}": w[:, visit, k] for k in range(1, 1 + visit_covariate_count)
        }
    return pd.DataFrame(columns), {"x": x, "w": w, "y": y}


def _rank_models(frame, covariate_counts, **options):
    """Fit all subsets and return the ranked table. Like R's loop, it starts from a data frame."""
    formulas = [
        " + ".join(f"{letter}{k}" for k in range(1, 1 + count))
        for letter, count in zip("xw", covariate_counts, strict=True)
    ]
    return compare_occupancy(frame, "y", *formulas, subsets=True, **options).models


def _sort_log_likelihoods(table, covariate_counts):
    """Return the models' log-likelihoods in the order in which peers.R enumerates the subsets."""

    def encode_subset(formula):
        return sum(2 ** (int(term[1:]) - 1) for term in formula.split(" + ") if term != "1")

    r_indices = table["occupancy"].map(encode_subset) * 2 ** covariate_counts[1] + table[
        "detection"
    ].map(encode_subset)
    return table["log_likelihood"].to_numpy()[np.argsort(r_indices.to_numpy())]


def benchmark_models():
    """Time all-subsets selection, and count the optima that are at least as high as unmarked's."""
    for name, covariate_counts, detection_intercept, variants in [
        ("4 + 4 covariates", (4, 4), 0.0, [({}, 30), ({"starts": 10}, 1)]),
        ("7 + 1 covariates", (7, 1), 0.0, [({}, 30)]),
        ("4 + 4 covariates, detection 0.2", (4, 4), -1.5, [({}, 30), ({"starts": 1}, 30)]),
    ]:
        frame, arrays = _simulate_survey(*covariate_counts, detection_intercept)
        r_result = run_r_task("subsets", **arrays)
        for options, target in variants:
            seconds, table = measure_min_time(
                partial(_rank_models, frame, covariate_counts, **options)
            )
            agreement = ""
            if r_result:
                differences = _sort_log_likelihoods(table, covariate_counts) - r_result["value"]
                agreement = (
                    f"{r_result['engine']} engine;"
                    f" {(differences > -1e-6).sum()} optima as high or higher"
                )
            starts = f", starts={options['starts']}" if options else ""
            yield BenchmarkRow(
                f"{len(table)} models, {SITE_COUNT} sites, {name}{starts}",
                "a loop over `occu`, 1 start each",
                seconds,
                r_result and r_result["seconds"],
                target,
                agreement,
            )
