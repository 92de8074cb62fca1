"""Splines, trees and auto on a user's survey."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit

from calibration.flexible import FlexibleDesign, compute_linear_logits
from ecostudy import InputError, fit_occupancy
from ecostudy.occupancy.model.nonlinear_generators import compute_smooth_logits
from tests.support.projects import EXAMPLES, SHARED, run_ecostudy

OPTIMUM = EXAMPLES / "simulated_optimum.csv"
FORMULAS = "y", "elev + forest", "date"


@pytest.fixture(scope="module", params=["splines", "trees"])
def fit(request):
    return fit_occupancy(OPTIMUM, *FORMULAS, model=request.param)


def test_the_optimum_and_the_threshold_are_recovered(fit):
    assert fit.status == "converged" and fit.flexibility_helped
    rows = pd.DataFrame({"elev": [300, 1200, 2100, 1200], "forest": [80, 80, 80, 10]})
    expected = expit(0.3 - ((rows["elev"] - 1200) / 500) ** 2 + 1.8 * (rows["forest"] > 40))
    predictions = fit.predict(rows)
    assert_allclose(predictions["probability"], expected, atol=0.2)
    assert predictions["lower"].isna().all() and not predictions["note"].any()
    assert fit.importance["covariate"].tolist() == ["elev", "forest", "date"]


def test_a_null_covariate_has_no_importance():
    frame = pd.read_csv(OPTIMUM).assign(noise=np.random.default_rng(0).normal(size=400))
    table = fit_occupancy(frame, "y", "noise + elev", "date", model="trees").importance
    importance = table.set_index("covariate")["importance"]
    assert abs(importance["noise"]) < 0.01 and importance["elev"] > 0.1


def test_posterior_and_partial_dependence_follow_from_the_predictions(fit):
    frame = pd.read_csv(OPTIMUM)
    occupancy = fit.predict(frame)["probability"].to_numpy()
    dates = pd.DataFrame({"date": frame.filter(like="date").to_numpy().ravel()})
    detection = fit.predict(dates, "detection")["probability"].to_numpy().reshape(-1, 3)
    y = frame.filter(regex="^y").to_numpy()
    occupied_likelihood = occupancy * np.where(y, detection, 1 - detection).prod(axis=1)
    likelihood = occupied_likelihood + (1 - occupancy) * ~y.any(axis=1)
    assert_allclose(fit.posterior["posterior"], occupied_likelihood / likelihood)
    assert_allclose(fit.log_likelihood, np.log(likelihood).sum())
    for row in fit.partial_dependence.query("covariate == 'elev'")[::20].itertuples():
        predictions = fit.predict(frame.assign(elev=row.value))
        assert_allclose(row.probability, predictions["probability"].mean())


def test_a_held_out_site_affects_neither_tuning_nor_selection():
    frame = FlexibleDesign("auto", compute_smooth_logits, 100).draw_survey(
        np.random.default_rng(0)
    )[0]
    fit = FlexibleDesign("auto", compute_smooth_logits, 100).fit(frame, 1)
    pipeline, observed = fit.pipeline, fit.survey.observed
    (before,) = pipeline.cross_validate("auto", observed[None])
    # Sites that keep a detection keep their folds.
    changed = observed.copy()
    changed[(before.fold_assignment == 0) & observed.any(axis=1)] = 1.0
    (after,) = pipeline.cross_validate("auto", changed[None])
    logits = [held_out.predict_logits(*pipeline.designs)[1] for held_out in (before, after)]
    assert_array_equal(
        logits[0][before.fold_assignment == 0], logits[1][before.fold_assignment == 0]
    )
    assert not np.allclose(
        logits[0][before.fold_assignment == 1], logits[1][before.fold_assignment == 1]
    )
    # The table's `auto` is that same nested procedure.
    occupancy, detection = map(expit, before.predict_logits(*pipeline.designs))
    history = np.where(observed, detection, 1 - detection).prod(axis=1)
    likelihood = occupancy * history + (1 - occupancy) * ~observed.any(axis=1)
    assert_allclose(fit.scores.loc["auto", "log_score"], np.log(likelihood).mean())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["splines", "trees"])
def test_the_fit_is_invariant_to_row_order_and_units(model):
    design = FlexibleDesign(
        model, compute_smooth_logits, 120, visit_count=4, missing_rate=0.3, has_factor=True
    )
    frame = design.draw_survey(np.random.default_rng(1))[0]
    transformed = frame.assign(x1=32 + 1.8 * frame["x1"]).sample(frac=1, random_state=0)
    expected, actual = (design.fit(data, 1) for data in (frame, transformed))
    assert_allclose(
        actual.posterior["posterior"], expected.posterior["posterior"][transformed.index], atol=1e-4
    )
    assert expected.partial_dependence.query("covariate == 'habitat'")["value"].tolist() == [*"abc"]
    assert_frame_equal(expected.scores, design.fit(frame, 1).scores)
    assert not expected.scores.equals(design.fit(frame, 2).scores)


def test_low_detection_sets_the_status():
    statuses = {}
    for shift in (-2.5, 1.5):
        design, rng = (
            FlexibleDesign("trees", compute_linear_logits, 150, detection_shift=shift),
            np.random.default_rng(2),
        )
        statuses[shift] = {design.fit(design.draw_survey(rng)[0], 1).status for _ in range(5)}
    assert statuses == {-2.5: {"detection too low"}, 1.5: {"converged"}}


def test_the_fit_test_detects_heterogeneous_detection():
    rng = np.random.default_rng(3)
    probability = rng.choice([0.0, 0.1, 0.9], (200, 1))
    frame = pd.DataFrame((rng.random((200, 4)) < probability) * 1).add_prefix("y")
    fit = fit_occupancy(frame.assign(x=rng.normal(size=200)), "y", "x", model="trees")
    assert fit.fit_test(39).p_value == 1 / 40


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the third-party data in ../shared/data")
@pytest.mark.parametrize(
    "arguments",
    [
        ("crossbill", "det99", "ele + forest", "date99"),
        ("willow_tit", "y", "elev + forest + length", "date + ivel"),
    ],
)
def test_flexible_models_beat_the_ridge_on_real_surveys(arguments):
    fit = fit_occupancy(SHARED / f"surveys/{arguments[0]}.csv", *arguments[1:], model="auto")
    assert (fit.scores.loc[["splines", "trees"], "difference"] > 0).all()


@pytest.mark.slow
def test_the_command_writes_every_output(tmp_path):
    survey = EXAMPLES / "simulated_survey.csv"
    options = ["--occupancy", "elev + habitat", "--detection", "date", "--model", "auto"]
    extras = ["--fit-test", 19, "--check", 2, "--predict", survey, "--out", tmp_path]
    assert "Flexibility" in run_ecostudy("occupancy", survey, *options, *extras)
    result = json.loads((tmp_path / "result.json").read_text())
    assert list(result["scores"]) == ["logistic", "splines", "trees", "auto"]
    assert not result["flexibility_helped"]  # the generating model is logistic
    assert len(result["predictions"]) == 200 and sum(result["check"]["chosen"].values()) == 2
    for name in ("partial_dependence.png", "importance.pdf", "scores.tex", "check.csv"):
        assert (tmp_path / name).stat().st_size
    for rejected_options in (["--subsets"], ["--criterion", "AIC"]):
        message = run_ecostudy("occupancy", survey, *options, *rejected_options, expected_status=2)
        assert f"{rejected_options[0]} is for the logistic" in message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": "tree"}, "did you mean 'trees'"),
        ({"penalty": "cv"}, "penalty is for the logistic model"),
        ({"occupancy": "1"}, "needs a covariate"),
        ({"occupancy": "elev - 1"}, "needs the intercept"),
        ({"occupancy": "elev + offset(forest / 100)"}, "takes no offset"),
        ({"occupancy": "I(elev - elev.mean())"}, "depends on the other rows"),
        ({"folds": 21}, "folds"),
        ({"where": {"forest": [50, 51, 52]}}, "too few for the model"),
    ],
)
def test_invalid_options_are_rejected(options, expected):
    with pytest.raises(InputError, match=expected):
        fit_occupancy(OPTIMUM, **{"occupancy": "elev", "model": "trees", **options})


def test_splines_reject_too_many_smooth_terms_and_trees_accept_them():
    design = FlexibleDesign("trees", compute_linear_logits, 40, covariate_count=31)
    frame = design.draw_survey(np.random.default_rng(4))[0]
    assert design.fit(frame, 1).scores.index.tolist() == ["logistic", "trees"]
    with pytest.raises(InputError, match="at most 60 terms"):
        design._replace(model="auto").fit(frame, 1)
