"""Splines and trees as methods of a study."""

import pytest
from pandas.testing import assert_frame_equal

from ecostudy import InputError, run_study
from tests.support.studies import build_presentation, run_serially


def make_study(**keys):
    grid = {"visits": 3, "test_sites": 2000, **keys.pop("grid")}
    measures = ["log_score_loss", "occupancy_rmse"]
    return {"kind": "occupancy", "measures": measures, "grid": grid, **keys}


def test_log_score_loss_matches_independent_implementation():
    """The expected values are in thousandths, and have standard errors of up to 6."""
    expected = {"44": [39, 41], "steps": [268, 165], "smooth": [238, 128]}
    grid = {"truth": [44, "steps", "smooth"], "sites": 250}
    config = make_study(methods=["ridge", "trees"], replicates=8, grid=grid)
    results = run_serially(config)
    for truth, rows in results["summary"].groupby("truth"):
        deviation = (1000 * rows["log_score_loss"] - expected[str(truth)]).abs()
        assert (deviation < 3 * (6**2 + (1000 * rows["log_score_loss_mcse"]) ** 2) ** 0.5).all()
    methods = build_presentation(config, results).methods
    assert "the truth steps has a threshold" in methods["Data-generating mechanisms"]


@pytest.mark.slow
def test_splines_and_auto_beat_trees_on_a_smooth_truth():
    grid = {"truth": "smooth", "covariates": 3, "sites": 400}
    differences = run_serially(
        make_study(methods=["trees", "splines", "auto"], replicates=8, grid=grid)
    )["differences"]
    assert (differences["log_score_loss"] < -2 * differences["log_score_loss_mcse"]).all()


@pytest.mark.slow
def test_results_are_the_same_on_any_number_of_cores():
    grid = {"truth": "smooth", "covariates": 3, "sites": [40, 60], "missing": 0.3}
    config = make_study(methods=["auto", "trees", "naive_trees"], replicates=6, grid=grid)
    serial, parallel = (run_study(config, cores=cores, progress=False) for cores in (1, 2))
    assert_frame_equal(serial["summary"], parallel["summary"], check_exact=True)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"grid": {"truth": "steps", "covariates": 4}}, "needs at least 5 covariates"),
        ({"grid": {"truth": "step"}}, "did you mean 'steps'"),
        ({"grid": {"covariates": 31}, "methods": "auto"}, "at most 30 covariates"),
        ({"grid": {}, "methods": {"name": "a", "estimator": "trees", "folds": 3}}, "tunes itself"),
    ],
)
def test_invalid_config_is_rejected(keys, expected):
    with pytest.raises(InputError, match=expected):
        run_serially(make_study(**keys))
