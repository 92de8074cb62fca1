"""Comparing models, against the same models fitted one at a time."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from calibration.surveys import SurveyDesign
from ecostudy import InputError, compare_occupancy, fit_occupancy
from tests.support.projects import EXAMPLES, SHARED, needs_shared, run_ecostudy

FILE = EXAMPLES / "simulated_survey.csv"
SURVEY = pd.read_csv(FILE, dtype={"site": str}).assign(
    **{"wet.m": np.arange(200) % 7, "a b": np.arange(200) % 5, "side": ["n", "s"] * 100}
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formulas", "expected"),
    [
        ("elev * habitat", ["1", "elev", "habitat", "elev + habitat", "elev * habitat"]),
        ("I((elev/100)^2) + elev", ["1", "elev", "I((elev/100)^2) + elev"]),
        (
            "wet.m + `a b` + I(wet.m * `a b`)",
            ["1", "wet.m", "`a b`", "wet.m + `a b`", "wet.m + `a b` + I(wet.m * `a b`)"],
        ),
        ("side + offset(log(elev))", ["offset(log(elev))", "side + offset(log(elev))"]),
        ("0 + habitat + side", ["habitat - 1", "side - 1", "0 + habitat + side"]),
        ("side:habitat + side", ["1", "side", "side:habitat + side"]),
        (["side + elev", "~ elev+side", "elev"], ["1", "side", "elev", "side + elev"]),
    ],
)
def test_each_subset_equals_a_single_fit_of_its_formula(formulas, expected):
    comparison = compare_occupancy(SURVEY, "y", formulas, subsets=True)
    assert sorted(comparison.models["occupancy"]) == sorted(expected)
    predictions = []
    for rank, row in comparison.models.iterrows():
        single_fit = fit_occupancy(SURVEY, "y", row["occupancy"])
        assert (row["K"], row["status"]) == (
            single_fit.effective_parameter_count,
            single_fit.status,
        )
        assert row["AICc"] == pytest.approx(single_fit.aicc)
        pd.testing.assert_frame_equal(
            comparison.model(rank).coefficients, single_fit.coefficients, atol=1e-5
        )
        predictions.append(single_fit.predict(SURVEY)["probability"])
    assert_allclose(
        comparison.predict(SURVEY)["probability"],
        comparison.models["weight"] @ np.array(predictions),
    )
    assert_allclose(comparison.posterior["occupancy"], comparison.predict(SURVEY)["probability"])
    mean, occupied = comparison.headline["estimate"][:2]
    assert_allclose([200 * mean, occupied], comparison.posterior[["occupancy", "posterior"]].sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_survey_gets_the_optima_and_statuses_of_single_fits(seed):
    frame = SurveyDesign(35, 3, detection_intercept=-0.5).draw_survey(np.random.default_rng(seed))
    models = compare_occupancy(frame, "y", ["1", "x", "x + z"], "w").models
    for row in models.itertuples():
        single_fit = fit_occupancy(frame, "y", row.occupancy, "w", starts=30)
        assert row.log_likelihood == pytest.approx(single_fit.log_likelihood, abs=1e-4)
        assert row.status == single_fit.status


def test_em_gives_the_same_table():
    direct, em = (
        compare_occupancy(SURVEY, "y", "elev", "date", subsets=True, method=method).models
        for method in ("direct", "em")
    )
    pd.testing.assert_frame_equal(direct, em, atol=1e-6)


def test_models_without_a_clear_optimum_are_marked():
    frame = SURVEY.assign(feet=SURVEY["elev"] * 3.28)
    frame.loc[frame["habitat"] == "scrub", ["y1", "y2", "y3"]] *= 0
    comparison = compare_occupancy(frame, "y", ["elev", "elev + feet", "habitat"])
    assert comparison.models.set_index("occupancy")[["K", "status"]].T.to_dict("list") == {
        "habitat": [4, "boundary"],
        "elev": [3, "converged"],
        "elev + feet": [3, "not identifiable"],
    }
    assert comparison.predict(frame[:9])["lower"].isna().equals(frame["habitat"][:9] == "scrub")
    assert "without one clear optimum" in " ".join(comparison.summary().split())

    rng = np.random.default_rng(1)  # with one visit, the submodels are interchangeable
    x = rng.normal(size=6000)
    frame = pd.DataFrame({"x": x, "y1": rng.random(6000) < expit(2 + 3 * x) * expit(1 - 2 * x)})
    comparison = compare_occupancy(frame, "y", "x", ["1", "x"])
    assert comparison.models.loc[1, "status"] == "several optima"
    assert comparison.headline["lower"].isna().all()


@needs_shared
def test_crossbill_has_better_optima_than_a_start_from_zeros_finds():
    arguments = SHARED / "surveys/crossbill.csv", "det", "ele + forest", "date"
    single_start, default_starts = (
        compare_occupancy(*arguments, subsets=True, starts=starts).models.set_index(
            ["occupancy", "detection"]
        )["log_likelihood"]
        for starts in (1, None)
    )
    assert_allclose(
        [single_start["ele", "date"], default_starts["ele", "date"]],
        [-243.2705, -239.4319],
        atol=1e-3,
    )


def test_all_models_use_the_same_sites_and_visits():
    frame = SURVEY.copy()
    frame.loc[3, "elev"] = frame.loc[5, "date1"] = np.nan
    comparison = compare_occupancy(frame, "y", ["1", "elev"], ["1", "date"])
    frame.loc[5, "y1"] = np.nan
    null = comparison.models.query("occupancy == '1' and detection == '1'")["log_likelihood"].item()
    assert null == pytest.approx(fit_occupancy(frame.drop(3)).log_likelihood)
    assert comparison.as_dict()["sites"] == 199
    assert len(comparison.as_dict()["left_out"]) == 2


def test_c_hat_of_two_compensates_for_duplicated_sites():
    formulas = ["elev", "elev + habitat"], ["1", "date"]
    original = compare_occupancy(SURVEY, "y", *formulas, criterion="AIC")
    duplicated_frame = pd.concat([SURVEY, SURVEY])
    duplicated = compare_occupancy(duplicated_frame, "y", *formulas, criterion="AIC", c_hat=2)
    assert_allclose(duplicated.models["QAIC"], original.models["AIC"] + 2)
    assert_allclose(duplicated.best.covariance, original.best.covariance, rtol=1e-5)
    assert_allclose(
        duplicated.predict(SURVEY).iloc[:, :3], original.predict(SURVEY).iloc[:, :3], atol=1e-6
    )

    table = compare_occupancy(duplicated_frame, "y", *formulas, c_hat=2).models
    k = table["K"]
    assert sorted(k) == [4, 5, 6, 7]
    assert_allclose(table["QAICc"], -table["log_likelihood"] + 2 * k * 400 / (400 - k - 1))
    single_fit = fit_occupancy(
        duplicated_frame, "y", *table.loc[1, ["occupancy", "detection"]], c_hat=2
    )
    assert single_fit.qaicc == pytest.approx(table.loc[1, "QAICc"])
    estimated = compare_occupancy(pd.concat([SURVEY] * 4), "y", *formulas, c_hat="estimate")
    assert estimated.c_hat == pytest.approx(estimated.fit_test().c_hat)
    assert estimated.c_hat > 1


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (SURVEY, {"occupancy": []}, "at least one formula"),
        (SURVEY, {"occupancy": ["elev", 3]}, "occupancy must be a string"),
        (SURVEY, {"occupancy": ["elev", "elve"]}, "did you mean 'elev'"),
        (SURVEY, {"c_hat": 0.8}, "from 1 to 1000"),
        (SURVEY, {"criterion": "BIC"}, "criterion cannot be 'BIC'"),
        (SURVEY[:3], {"occupancy": ["1", "elev"]}, "3 sites are too few for AICc"),
        (SURVEY[["y1"]], {"c_hat": "estimate"}, "c_hat='estimate'.* is unavailable"),
        (
            SURVEY,
            {"occupancy": "+".join(f"I(elev > {n})" for n in range(40)), "subsets": True},
            "more than 20,000 models",
        ),
    ],
)
def test_bad_input_is_explained(frame, options, expected):
    with pytest.raises(InputError, match=expected):
        compare_occupancy(frame, **options)


@pytest.mark.slow
def test_the_command_crosses_repeated_formulas():
    command = ["occupancy", FILE, "--occupancy", "1", "--occupancy", "elev", "--fit-test", 0]
    result = json.loads(
        run_ecostudy(*command, "--detection", "visit", "--detection", "date", "--json")
    )
    expected = compare_occupancy(FILE, "y", ["1", "elev"], ["visit", "date"])
    pd.testing.assert_frame_equal(pd.DataFrame(result["models"]), expected.models.reset_index())
    assert result["mean_occupancy"] == pytest.approx(dict(expected.headline.iloc[0]))
    assert "--penalty is for one model" in run_ecostudy(
        *command, "--penalty", "cv", expected_status=2
    )
