"""Surveys without a detection, and the RMSE of probabilities, against exact enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import logit
from scipy.stats import binom, multinomial

from tests.support.studies import build_presentation, get_presented_table, run_serially

SITES, VISITS, OCCUPANCY, DETECTION = 10, 3, 0.2, 0.3
STUDY = {
    "kind": "occupancy",
    "replicates": 4000,
    "figures": "none",
    "truths": {
        "t": {"occupancy": [float(logit(OCCUPANCY))], "detection": [float(logit(DETECTION))]}
    },
    "methods": {"name": "mle", "lambdas": 0},
    "measures": ["mean_occupancy", "occupancy_rmse", "detection_rmse"],
    "grid": {"sites": SITES, "visits": VISITS, "test_sites": 2},
}


def compute_mle(site_count, detection_count):
    """Return the MLE of (occupancy, detection); `site_count` counts the sites with a detection."""
    mean_count = detection_count / site_count
    if mean_count > 1:
        detection = brentq(lambda p: VISITS * p / (1 - (1 - p) ** VISITS) - mean_count, 1e-9, 1)
        occupancy = site_count / SITES / (1 - (1 - detection) ** VISITS)
        if occupancy < 1:
            return occupancy, detection
    return 1.0, detection_count / (SITES * VISITS)


def enumerate_surveys():
    """Return P(no detections), and the other surveys' conditional probabilities and MLEs."""
    cell_probabilities = OCCUPANCY * binom.pmf(range(VISITS + 1), VISITS, DETECTION)
    cell_probabilities[0] += 1 - OCCUPANCY
    counts = np.array([c for c in product(range(SITES + 1), repeat=VISITS) if 0 < sum(c) <= SITES])
    weights = multinomial.pmf(np.c_[SITES - counts.sum(axis=1), counts], SITES, cell_probabilities)
    estimates = [compute_mle(row.sum(), row @ range(1, VISITS + 1)) for row in counts]
    return 1 - weights.sum(), weights / weights.sum(), *np.transpose(estimates)


@pytest.mark.slow
def test_means_are_conditional_on_at_least_one_detection(project):
    project.configure({"a": STUDY}).run()
    row = pd.read_csv(project.results_directory / "a/summary.csv").iloc[0]
    probability, weights, occupancy, detection = enumerate_surveys()
    expected = {
        "mean_occupancy": weights @ occupancy,
        "occupancy_overall_rmse": np.sqrt(weights @ (occupancy - OCCUPANCY) ** 2),
        "detection_overall_rmse": np.sqrt(weights @ (detection - DETECTION) ** 2),
        "detection_rmse": weights @ abs(detection - DETECTION),
        "boundary_rate": weights @ ((occupancy == 1) | (detection == 1)),
    }
    for name, value in expected.items():
        assert abs(row[name] - value) < 3.5 * row[f"{name}_mcse"], name
    count = binom(STUDY["replicates"], probability)
    assert abs(row["no_detections"] - count.mean()) < 3.5 * count.std()
    assert row[["converged", "boundary", "stopped_early", "no_detections"]].sum() == row["fits"]
    failures = pd.read_csv(project.results_directory / "a/failures.csv").set_index("severity")
    assert failures["count"]["excluded"] == row["no_detections"]
    header = (project.results_directory / "a/tables/measures.md").read_text()
    for label in (
        "mean per-survey RMSE of detection",
        "overall RMSE of detection",
        "no detections",
    ):
        assert label in header


def test_only_likelihood_methods_exclude_surveys_without_detections(tmp_path):
    (tmp_path / "p.py").write_text("def constant(*arguments):\n    return [0, 0]\n")
    plugin = {"estimator": f"{tmp_path}/p.py:constant", "lambdas": 0}
    methods = [
        STUDY["methods"],
        {"name": "strict", "no_detections": "exclude", **plugin},
        {"name": "plugin", **plugin},
        {"name": "lenient", "lambdas": 0, "no_detections": "keep"},
    ]
    grid = STUDY["grid"] | {"visits": [3, 4]}
    study = STUDY | {"methods": methods, "replicates": 30, "intervals": True, "grid": grid}
    results = run_serially(study | {"figures": "all"})
    is_empty = np.array([not results.replay(0, n)["observed"].any() for n in range(30)])
    assert 0 < is_empty.sum() < 30
    estimates = results.rows(0)["mean_occupancy"].to_numpy().reshape(30, 4)
    assert (np.isnan(estimates) == np.outer(is_empty, [True, True, False, False])).all()
    summary = results["summary"].iloc[:4]
    assert (summary["no_detections"] == is_empty.sum()).all()
    np.testing.assert_allclose(summary["mean_occupancy"], np.nanmean(estimates, axis=0))
    coverage = results["coefficients"].query("visits == 3").groupby("method")["coverage"].mean()
    assert coverage["lenient"] == pytest.approx(coverage["mle"] * (1 - is_empty.mean()))
    presentation = build_presentation(study | {"figures": "all"}, results)
    assert "the means of mle and strict leave them out" in " ".join(presentation.findings)
    assert "no detections" in get_presented_table(presentation, "by_visits")
