"""`fit_occupancy` and its command, against unmarked, SciPy and enumeration."""

import inspect
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ecostudy import InputError, fit_occupancy
from ecostudy.occupancy.survey.api import _FitOptions
from tests.reference import solvers as reference
from tests.support.projects import EXAMPLES, ROOT, SHARED, needs_shared, run_ecostudy
from tests.support.simulated_surveys import draw_survey

FILE = EXAMPLES / "simulated_survey.csv"
UNMARKED = json.loads((ROOT / "tests/reference/unmarked_values.json").read_text())
MODEL = {"occupancy": "elev + habitat", "detection": "date"}
RESCALED = {"occupancy": "I(elev / 1000) + habitat", "detection": "I((date - 145) / 25)"}


@pytest.fixture
def survey():
    return pd.read_csv(FILE, dtype={"site": str})


def fit_coefficients(*arguments, **options):
    return fit_occupancy(*arguments, **options).coefficients["estimate"].to_numpy()


def convert_to_long(survey):
    long = pd.wide_to_long(survey, ["y", "date"], "site", "visit").reset_index()
    return long.dropna().sample(frac=1, random_state=0)


@pytest.mark.parametrize("method", ["direct", "em"])
def test_the_fit_equals_unmarked(method):
    fit = fit_occupancy(FILE, **RESCALED, method=method)
    assert fit.status == "converged"
    assert_allclose(fit.coefficients["estimate"], UNMARKED["estimates"], atol=1e-5)
    assert_allclose(fit.coefficients["standard_error"], UNMARKED["standard_errors"], atol=1e-4)
    assert_allclose(
        [fit.log_likelihood, fit.aic], [UNMARKED["log_likelihood"], UNMARKED["aic"]], atol=1e-5
    )
    assert_allclose(fit.posterior["posterior"][:8], UNMARKED["posterior"], atol=1e-5)
    new_rows = pd.DataFrame({"elev": [500, 2000], "habitat": ["scrub", "forest"]})
    assert_allclose(fit.predict(new_rows).iloc[:, :3], UNMARKED["predictions"], atol=1e-4)
    ridge = fit_occupancy(FILE, **RESCALED, method=method, penalty=2, standardise=False).as_dict()
    actual = [value for submodel in ridge["coefficients"].values() for value in submodel.values()]
    assert_allclose(actual, UNMARKED["ridge_estimates"], atol=1e-5)
    assert ridge["penalised_log_likelihood"] == pytest.approx(UNMARKED["ridge_objective"], abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"penalty": (3, 1)}, {"penalty": "cv", "l1_ratio": 0.5}])
def test_the_fit_is_invariant_to_units(survey, options):
    expected = fit_occupancy(survey, **MODEL, **options)
    actual = fit_occupancy(survey.assign(elev=5e6 + 1e3 * survey["elev"]), **MODEL, **options)
    assert actual.penalty == expected.penalty
    assert_allclose(actual.posterior["occupancy"], expected.posterior["occupancy"], atol=1e-6)


def test_the_overloads_declare_every_keyword_argument():
    expected = {
        name: parameter.annotation
        for name, parameter in inspect.signature(fit_occupancy).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name != "model"
    }
    assert inspect.get_annotations(_FitOptions) == expected


def test_a_square_of_a_large_number_is_fitted(survey):
    survey["year"] = 2000 + survey["elev"] / 200
    raw, centred = (
        fit_occupancy(survey, occupancy=f) for f in ("year + I(year^2)", "poly(elev, 2)")
    )
    assert raw.status == "converged"
    assert raw.log_likelihood == pytest.approx(centred.log_likelihood, abs=1e-6)
    assert_allclose(
        centred.predict(survey[:3])["probability"], raw.posterior["occupancy"][:3], atol=1e-5
    )


def test_layouts_agree(survey):
    expected = fit_coefficients(survey, **MODEL)
    renamed = survey.rename(columns={"y1": "Y_1", "y2": "y.02", "date3": "Date.3"})
    counts = survey.assign(y1=7 * survey["y1"])
    for frame in (renamed[renamed.columns[::-1]], counts):
        assert_allclose(fit_coefficients(frame, **MODEL), expected, atol=1e-6)
    assert_allclose(
        fit_coefficients(convert_to_long(survey), **MODEL, site="site"), expected, atol=1e-6
    )
    dotted = survey.rename(columns={"elev": "elev.m"})
    assert_allclose(
        fit_coefficients(dotted, occupancy="~ I(elev.m) + factor(habitat)", detection="date"),
        expected,
        atol=1e-6,
    )


def test_site_ids_stay_text(tmp_path):
    (tmp_path / "s.csv").write_text("id,y\n01,1\n1,0\n01,0\n1.0,1\n1,0\n1.0,1\n")
    assert fit_occupancy(tmp_path / "s.csv", site="id").posterior["site"].tolist() == [
        "01",
        "1",
        "1.0",
    ]


def test_excluded_rows_are_listed(survey):
    survey.loc[3, "elev"] = survey.loc[5, "date1"] = np.nan
    survey.loc[7, ["y1", "y2", "y3"]] = np.nan
    fit = fit_occupancy(survey, **MODEL, site="site")
    assert sorted(fit.left_out.to_numpy().tolist()) == [
        [3, "004", "site", "no elev"],
        [5, "006", "visit y1", "no date"],
        [7, "008", "site", "never visited"],
    ]
    survey.loc[5, "y1"] = np.nan
    assert fit.log_likelihood == pytest.approx(
        fit_occupancy(survey.drop([3, 7]), **MODEL).log_likelihood
    )


def get_status_and_undetermined_terms(fit):
    table = fit.coefficients
    assert (table["note"][table["standard_error"].isna()] != "").all()
    return fit.status, table["term"][table["standard_error"].isna()].tolist()


def test_diagnostics_name_the_undetermined_terms(survey):
    collinear = fit_occupancy(
        survey.assign(feet=survey["elev"] * 3.28), occupancy="elev + feet + habitat"
    )
    assert get_status_and_undetermined_terms(collinear) == ("not identifiable", ["feet"])
    assert get_status_and_undetermined_terms(fit_occupancy(survey[["y1"]])) == (
        "not identifiable",
        ["Intercept"] * 2,
    )
    survey.loc[survey["habitat"] == "scrub", ["y1", "y2", "y3"]] *= 0
    for method in ("direct", "em"):
        assert get_status_and_undetermined_terms(fit_occupancy(survey, **MODEL, method=method)) == (
            "boundary",
            ["habitat[T.scrub]"],
        )
    assert get_status_and_undetermined_terms(fit_occupancy(survey, **MODEL, penalty=1)) == (
        "converged",
        [],
    )


def test_several_optima_are_reported():
    # With one visit and one covariate in both submodels, the two are interchangeable.
    data = draw_survey(np.random.default_rng(0), np.array([2, 3]), np.array([1, 0]), 6000, 1)
    x = data.site_design[:, 1]
    y = np.random.default_rng(1).random(6000) < expit(2 + 3 * x) * expit(1 - 2 * x)
    fit = fit_occupancy(pd.DataFrame({"x": x, "y1": y}), occupancy="x", detection="x")
    assert fit.status == "several optima"
    assert "Another optimum lies only 0 below" in " ".join(fit.summary().split())


def test_a_large_survey_equals_scipy():
    data = draw_survey(np.random.default_rng(2), np.array([0, 1]), np.array([-1, 0.5]), 20_000, 2)
    columns = {"x": data.site_design[:, 1], "y1": data.observed[:, 0], "y2": data.observed[:, 1]}
    frame = pd.DataFrame(columns | {f"w{t + 1}": data.visit_design[:, t, 1] for t in range(2)})
    expected = reference.solve_lbfgs(reference.Survey(*data[:3]), (0, 0), np.zeros(4))
    assert_allclose(fit_coefficients(frame, occupancy="x", detection="w"), expected, atol=1e-5)


def test_the_lasso_gives_exact_zeros():
    table = fit_occupancy(FILE, **MODEL, penalty=(500, 0), l1_ratio=1).coefficients
    assert (table["estimate"] == 0).tolist() == [False, True, True, True, False, False]


def test_mackenzie_bailey_equals_enumeration_and_detects_heterogeneity(survey):
    fit = fit_occupancy(survey, **MODEL)
    y, occupancy = survey[["y1", "y2", "y3"]].to_numpy(), fit.posterior["occupancy"].to_numpy()
    intercept, slope = fit.coefficients["estimate"].to_numpy()[-2:]
    detection, total = expit(intercept + slope * survey[["date1", "date2", "date3"]].to_numpy()), 0
    for visit_mask in np.unique(~np.isnan(y), axis=0):
        sites = (~np.isnan(y) == visit_mask).all(axis=1)
        d, o = detection[sites][:, visit_mask], occupancy[sites]
        for history in itertools.product([0, 1], repeat=visit_mask.sum()):
            expected = (
                o * np.where(history, d, 1 - d).prod(axis=1) + (1 - o) * (not any(history))
            ).sum()
            total += (
                (y[sites][:, visit_mask] == history).all(axis=1).sum() - expected
            ) ** 2 / expected
    assert fit.fit_test(99).chi_square == pytest.approx(total)
    assert fit.fit_test(99).p_value > 0.05
    rng = np.random.default_rng(3)
    mixed = rng.random((300, 6)) < rng.choice([0, 0.15, 0.85], (300, 1))
    assert fit_occupancy(pd.DataFrame(mixed).add_prefix("y")).fit_test(99).p_value == 0.01


@pytest.mark.slow
def test_check_reports_nominal_coverage_and_warns_for_a_small_survey(survey):
    fit = fit_occupancy(survey, **MODEL)
    large = fit.check(400, progress=False)
    assert_allclose(large.table["coverage"], 0.95, atol=0.04)
    assert "can be trusted" in large.conclusion
    pd.testing.assert_frame_equal(large.table, fit.check(400, progress=False).table)
    small = fit_occupancy(survey[:20], **MODEL).check(100, progress=False)
    assert small.boundary_share > 0.1
    assert "Be cautious" in small.conclusion
    penalised_performance = fit_occupancy(survey, **MODEL, penalty=(300, "cv")).check(
        30, progress=False
    )
    assert penalised_performance.table["coverage"].min() > 0.8


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        (lambda s: s.assign(y2=s["y2"].where(s.index != 4, -999)), {}, "row 4: y2 is -999"),
        (lambda s: s.assign(y1=0, y2=0, y3=0), {}, "never detected"),
        (lambda s: s.drop(columns="date2"), MODEL, "date has no column for visit 2"),
        (lambda s: s, {"occupancy": "date"}, "date varies within site"),
        (lambda s: convert_to_long(s), {"site": "site", "occupancy": "date"}, "varies within site"),
        (lambda s: convert_to_long(s), {}, "name the column of site IDs with `site`"),
        (lambda s: s.assign(site="a"), {"site": "site"}, "site a has a second row"),
        (
            lambda s: s.assign(elev=s["elev"].astype(str).where(s.index != 2, "12o0")),
            MODEL,
            "row 2: elev is '12o0'",
        ),
        (lambda s: s, {"occupancy": "elve"}, "did you mean 'elev'"),
        (lambda s: s, {"occupancy": "elev + elev^2"}, "write a square as"),
        (lambda s: s, {"occupancy": "- 1"}, "nothing to estimate"),
        (lambda s: s, {"occupancy": "elev +"}, "occupancy formula"),
        (lambda s: s, {"occupancy": "y ~ elev"}, "right-hand side"),
        (lambda s: s, {"occupancy": "log(elev - 1000)"}, "is not a finite"),
        (lambda s: s.assign(habitat="bog"), MODEL, "habitat has only one level"),
        (lambda s: s, {"detection": "Y"}, "cannot also be a covariate"),
        (lambda s: s, {"penalty": -1}, "must be a number from 0"),
    ],
)
def test_bad_input_is_explained(survey, change, options, expected):
    with pytest.raises(InputError, match=expected):
        fit_occupancy(change(survey), **options)


def test_an_unseen_level_is_named():
    with pytest.raises(
        InputError, match="row 1: habitat is 'bog', a level that the fit has not seen"
    ):
        fit_occupancy(FILE, **MODEL).predict(pd.DataFrame({"elev": 1, "habitat": ["scrub", "bog"]}))


@pytest.mark.slow
def test_the_command_prints_json_and_writes_files(tmp_path):
    (tmp_path / "new.csv").write_text("Elev;habitat;date\n500,5;scrub;120\n;forest;150\n")
    command = [
        "occupancy",
        FILE,
        "--observed",
        "y",
        "--occupancy",
        "elev + habitat",
        "--detection",
        "date",
    ]
    result = json.loads(run_ecostudy(*command, "--json", "--predict", tmp_path / "new.csv"))
    assert (result["status"], result["sites"]) == ("converged", 200)
    assert result["log_likelihood"] == pytest.approx(UNMARKED["log_likelihood"], abs=1e-5)
    assert list(result["coefficients"]["detection"]) == ["Intercept", "date"]
    assert [row["note"] for row in result["predictions"]] == ["", "a covariate is missing", "", ""]
    text = " ".join(
        run_ecostudy(
            *command, "--penalty", "cv", "--penalty-detection", 0, "--out", tmp_path / "out"
        ).split()
    )
    assert "0 for detection, chosen by leave-one-site-out cross-validation" in text
    assert {"effects.png", "posterior.csv", "cross_validation.csv"} <= {
        p.name for p in (tmp_path / "out").iterdir()
    }


WILLOW = {"occupancy": "elev + I(elev^2) + forest", "detection": "date + ivel"}


@needs_shared
@pytest.mark.parametrize("method", ["direct", "em"])
@pytest.mark.parametrize(
    ("name", "options", "sites", "objective", "coefficients", "errors"),
    [
        (
            "willow_tit",
            WILLOW,
            237,
            210.982174,
            [-0.21780, 1.99411, -1.09181, 0.84827, 1.24514, 0.09781, 0.13617],
            [0.27863, 0.31101, 0.27381, 0.23391, 0.19170, 0.11474, 0.22202],
        ),
        (
            "willow_tit",
            {**WILLOW, "penalty": 2, "standardise": False},
            237,
            215.816077,
            [-0.26238, 1.63293, -0.86952, 0.76303, 1.25225, 0.09857, 0.12510],
            [],
        ),
        (
            "crossbill",
            {"observed": "det", "occupancy": "ele + forest", "detection": "date"},
            245,
            230.915019,
            [-3.06630, 0.00092044, 0.0353507, -2.16122, 0.0259595],
            [],
        ),
        (
            "weta",
            {"observed": "D", "occupancy": "Browsed", "detection": "ObsD"},
            72,
            126.021052,
            [-0.06133, 1.17920, -1.24526, 0.74981, 1.02942],
            [0.43413, 0.70173],
        ),
        ("salamander", {}, 39, 80.879295, [0.38311, -1.05258], [0.50861, 0.30086]),
    ],
)
def test_real_surveys_equal_unmarked(name, options, sites, objective, coefficients, errors, method):
    fit = fit_occupancy(SHARED / f"surveys/{name}.csv", **options, method=method)
    assert (fit.status, fit.site_count) == ("converged", sites)
    assert fit.as_dict()["penalised_log_likelihood"] == pytest.approx(-objective, abs=1e-5)
    assert_allclose(fit.coefficients["estimate"], coefficients, atol=1e-4)
    assert_allclose(fit.coefficients["standard_error"][: len(errors)], errors, atol=1e-4)


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("method", ["direct", "em"])
def test_frog_is_a_boundary_fit(method):
    fit = fit_occupancy(
        SHARED / "surveys/frog.csv",
        "Pfer",
        detection="Temperature",
        site="RouteNumStopNum",
        method=method,
    )
    assert (fit.site_count, *get_status_and_undetermined_terms(fit)) == (
        130,
        "boundary",
        ["Intercept"],
    )
    assert_allclose(
        [*fit.coefficients["estimate"][1:], fit.log_likelihood], [1.404, -0.238, -99.886], atol=1e-3
    )
