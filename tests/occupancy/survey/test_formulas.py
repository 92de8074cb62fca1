"""Offsets, intercepts, `visit`, logicals, term names, limits, and what predictions keep."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

from calibration.surveys import SurveyDesign
from ecostudy import InputError, fit_occupancy
from ecostudy.report.analysis_files import format_json
from tests.support.projects import EXAMPLES

SURVEY = pd.read_csv(EXAMPLES / "simulated_survey.csv", dtype={"site": str})
LONG = pd.wide_to_long(SURVEY, ["y", "date"], "site", "round").reset_index().dropna()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"penalty": "cv"}, {"penalty": "cv", "folds": 3}], ids=str)
def test_an_offset_is_a_term_whose_coefficient_is_known(options):
    frame = SurveyDesign(60, 4, missing_rate=0.2).draw_survey(np.random.default_rng(0))
    fit = fit_occupancy(frame, "y", "z + offset(x)", "offset(w / 2) + offset(w / 10)", **options)
    y, w = (frame.filter(regex=rf"^{stem}\d").to_numpy() for stem in "yw")
    z = ((frame["z"] - frame["z"].mean()) / frame["z"].std()).to_numpy()

    def compute_site_log_likelihoods(theta):
        psi, p = expit(theta[0] + theta[1] * z + frame["x"].to_numpy()), expit(theta[2] + 0.6 * w)
        history = np.where(np.isnan(y), 1, np.where(y == 1, p, 1 - p)).prod(axis=1)
        return np.log(psi * history + (1 - psi) * (np.nansum(y, axis=1) == 0))

    def fit_reference(weight, ridge):
        return minimize(
            lambda t: ridge * t[1] ** 2 / 2 - weight @ compute_site_log_likelihoods(t), np.zeros(3)
        ).x

    theta = fit_reference(np.ones(60), fit.penalty["occupancy"])
    assert fit.log_likelihood == pytest.approx(compute_site_log_likelihoods(theta).sum(), abs=1e-4)
    assert_allclose(fit.predict(frame)["probability"], fit.posterior["occupancy"])
    if options:
        held_out = fit.estimate.held_out_scores[0, -1]
        exact = sum(
            compute_site_log_likelihoods(fit_reference(1 - indicator, 100))[indicator.argmax()]
            for indicator in np.eye(60)
        )
        assert held_out == pytest.approx(exact, abs=2.5 if "folds" in options else 0.1)


def test_the_units_of_a_logged_offset_move_only_the_intercept():
    metres, rescaled = (
        fit_occupancy(SURVEY.assign(elev=SURVEY["elev"] * unit), "y", "habitat + offset(log(elev))")
        for unit in (1, 1e30)
    )
    change = metres.coefficients["estimate"] - rescaled.coefficients["estimate"]
    assert_allclose(change, [np.log(1e30), 0, 0, 0], atol=1e-6)
    table = rescaled.check(100, progress=False).table
    assert_allclose(table["true_value"], rescaled.coefficients["estimate"])
    assert table["coverage"].min() > 0.85


@pytest.mark.parametrize("options", [{}, {"penalty": 3}, {"penalty": "cv", "l1_ratio": 1}], ids=str)
def test_cell_means_coding_gives_the_same_model(options):
    expected = fit_occupancy(SURVEY, "y", "elev + habitat", "visit", **options)
    actual = fit_occupancy(SURVEY, "y", "0 + elev + habitat", "visit - 1", **options)
    assert actual.coefficients["term"][:3].tolist() == [
        "elev",
        "habitat[forest]",
        "habitat[meadow]",
    ]
    assert (actual.status, actual.aic) == (expected.status, pytest.approx(expected.aic))
    assert_allclose(
        actual.predict(SURVEY).iloc[:, :3], expected.predict(SURVEY).iloc[:, :3], atol=1e-6
    )


def test_without_an_intercept_the_first_slope_is_penalised():
    unpenalised, shrunken = (
        fit_occupancy(SURVEY, "y", "elev - 1", penalty=penalty) for penalty in (0, 1e6)
    )
    assert abs(shrunken.coefficients["estimate"][0]) < 1e-3 * abs(
        unpenalised.coefficients["estimate"][0]
    )


def test_visit_is_a_factor_in_any_layout():
    wide = fit_occupancy(SURVEY, detection="visit")
    long = fit_occupancy(LONG, detection="visit", site="site", visit="round")
    explicit_factor = fit_occupancy(LONG, detection="C(round)", site="site")
    assert wide.coefficients["term"][2:].tolist() == ["visit[T.2]", "visit[T.3]"]
    for other in (long, explicit_factor):
        assert_allclose(other.coefficients["estimate"], wide.coefficients["estimate"], atol=1e-6)
    later = fit_occupancy(SURVEY, detection="I(visit > 1)")
    first, second, third = later.predict(pd.DataFrame({"visit": [1, 2, 3]}), "detection").iloc[:, 0]
    assert first != second == third
    with pytest.raises(InputError, match="visit is '4', a level that the fit has not seen"):
        wide.predict(pd.DataFrame({"visit": [4]}), "detection")
    with pytest.raises(InputError, match="orders the visits with `visit`"):
        fit_occupancy(LONG, detection="visit", site="site")
    numeric_visit = fit_occupancy(
        LONG.rename(columns={"round": "visit"}), detection="visit", site="site"
    )
    assert numeric_visit.coefficients["term"].tolist()[2:] == ["visit"]
    assert "C(visit) gives each visit its own" in " ".join(numeric_visit.survey.notes)


def test_terms_keep_their_spelling():
    formula = "sqrt(elev) * factor(habitat) + I(elev^2/1e6) + (log(`my x`, 10) + my.y²)"
    frame = SURVEY.assign(**{"my x": np.arange(1, 201), "my.y": np.arange(200) % 7})
    assert fit_occupancy(frame, "y", formula).coefficients["term"].tolist()[1:-1] == [
        "sqrt(elev)",
        "factor(habitat)[T.meadow]",
        "factor(habitat)[T.scrub]",
        "sqrt(elev):factor(habitat)[T.meadow]",
        "sqrt(elev):factor(habitat)[T.scrub]",
        "I(elev^2/1e6)",
        "log(`my x`, 10)",
        "my.y²",
    ]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("habitat:offset(elev)", "as a term of its own"),
        ("habitat - offset(log(elev))", "as a term of its own"),
        ("I(offset(elev) / 2)", "as a term of its own"),
        ("offset(habitat)", "one column of numbers"),
        ("offset(elev)", r"did you mean offset\(log"),
        ("offset(log(elev - 411))", r"row 0: offset\(log\(elev - 411\)\) is not a finite"),
        ("0 + offset(log(elev))", "nothing to estimate"),
        ("0 + I(0 * elev)", "zero in every row"),
        ("visit", "visit varies within site"),
        ("elev + (1 | site)", "random effects are not supported"),
        ("elev > 900", r"condition inside I\(\)"),
        ("habitat %in% c('forest')", r"inside I\(\)"),
        ("elev / 100", "100 is a constant, not a term"),
        ("1:elev", "applied to 0, 1 or a negated term"),
        ("-elev:habitat", "applied to 0, 1 or a negated term"),
        ("(elev + habitat)^0.5", "must be an integer from 2"),
        ("elev * habitat - elev:habitt", "subtracts habitt, which it never adds"),
        ("I(mean(elev))", "is a constant"),
        ("I(habitat > 1)", "is used as a number"),
        ("I(log(elev - 1000) > 5)", r"row 0: I\(log\(elev - 1000\) > 5\) is not a finite"),
        ("factor(habitat, levels = c('forest', 'scrub'))", "row .*'meadow', which its list"),
        ("relevel(habitat, ref = 'bog')", "ref must be one of 'forest', 'meadow', 'scrub'"),
        ("bs(elev, df = 1)", "do not define a spline"),
        ("C(elev > 0)", "only one level"),
    ],
)
def test_bad_formulas_are_explained(formula, expected):
    with pytest.raises(InputError, match=expected):
        fit_occupancy(SURVEY, "y", formula)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("*".join(f"x{i}" for i in range(20)), "more than 200 terms"),
        (f"({'+'.join(f'x{i}' for i in range(100))})^100", "more than 200 terms"),
        (":".join(f"(x{i} + z{i})" for i in range(100)), "more than 200 terms"),
        ("+".join(f"x{i}" for i in range(201)), "more than 200 terms"),
        (":".join(f"C(elev %% {100 + i})" for i in range(9)), "terms, and the limit is 200"),
        ("bs(elev, df = 150) + bs(elev, df = 151)", "more than 200 terms"),
        ("(" * 1000 + "elev" + ")" * 1000, "nested more than 50"),
        ("elev + " * 2000 + "elev", "the limit is 10,000"),
    ],
    ids=["product", "power", "colon", "sum", "levels", "bases", "nesting", "length"],
)
def test_an_oversized_formula_is_rejected_with_a_short_message(formula, expected):
    with pytest.raises(InputError, match=expected) as error:
        fit_occupancy(SURVEY, "y", formula)
    assert len(str(error.value)) < 400


@pytest.mark.parametrize("storage", ["bool", "boolean", "object", "category", "TRUE", "true", "T"])
def test_a_logical_column_is_a_condition_however_it_is_stored(storage, tmp_path):
    is_burnt, is_high = np.arange(200) % 3 == 0, SURVEY["elev"].to_numpy() > 1000
    frame = SURVEY.assign(
        burnt=is_burnt,
        both=1.0 * (is_burnt & is_high),
        chosen=SURVEY["elev"] * ~is_burnt,
        total=1.0 * is_burnt + is_high,
    )
    expected = fit_occupancy(frame, "y", "both + chosen + total")
    if storage in ("TRUE", "true", "T"):
        false = {"TRUE": "FALSE", "true": "false", "T": "F"}[storage]
        data = tmp_path / "survey.csv"
        frame.assign(burnt=np.where(is_burnt, storage, false)).to_csv(data, index=False)
    else:
        data = frame.astype({"burnt": storage})
    formula = "I(burnt & elev > 1000) + ifelse(!burnt, elev, 0) + I(burnt + (elev > 1000))"
    actual = fit_occupancy(data, "y", formula)
    assert_allclose(actual.coefficients["estimate"], expected.coefficients["estimate"])
    assert_allclose(actual.predict(data)["probability"], expected.posterior["occupancy"])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("I(elev > 900) + burnt", ["Intercept", "I(elev > 900)", "burnt[T.True]"]),
        ("I(elev > 900) - 1", ["I(elev > 900)[False]", "I(elev > 900)[True]"]),
        ("elev:burnt + elev", ["Intercept", "elev:burnt[T.True]", "elev"]),
        ("poly(elev, 2)", ["Intercept", "poly(elev, 2)[1]", "poly(elev, 2)[2]"]),
        (
            "C(burnt, contr.sum) + {elev**2}",
            ["Intercept", "C(burnt, contr.sum)[S.False]", "{elev**2}"],
        ),
        (
            "burnt:wet",
            [
                *("Intercept", "burnt[False]:wet[False]"),
                *("burnt[True]:wet[False]", "burnt[False]:wet[True]"),
            ],
        ),
    ],
)
def test_design_columns_are_named_by_term_and_level(formula, expected):
    frame = SURVEY.assign(burnt=np.arange(200) % 3 == 0, wet=np.arange(200) % 2 == 0)
    fit = fit_occupancy(frame, "y", formula)
    assert (fit.coefficients["term"].tolist()[:-1], fit.status) == (expected, "converged")


@pytest.mark.parametrize(
    "formula", ["elev:habitat + elev", "side:habitat", "elev:side + elev:habitat"]
)
def test_no_reference_level_changes_a_penalised_interaction(formula):
    frame = SURVEY.assign(side=["n", "s"] * 100)
    renamed = frame.replace({"forest": "wood", "n": "w"})
    first, second = (fit_occupancy(data, "y", formula, penalty=5) for data in (frame, renamed))
    assert_allclose(first.posterior["occupancy"], second.posterior["occupancy"], atol=1e-6)


def test_visit_is_a_number_in_arithmetic():
    actual = fit_occupancy(SURVEY, detection="log(visit)")
    expected = fit_occupancy(LONG, detection="log(round)", site="site")
    assert_allclose(actual.coefficients["estimate"], expected.coefficients["estimate"], atol=1e-6)


def test_new_rows_keep_the_fitted_levels_and_knots():
    fit = fit_occupancy(SURVEY, "y", "relevel(habitat, 'scrub') + C(elev %/% 1000)")
    assert_allclose(fit.predict(SURVEY[:1])["probability"], fit.posterior["occupancy"][:1])
    distant = pd.DataFrame({"elev": [900, 9000], "habitat": "forest"})
    with pytest.raises(InputError, match=r"row 1: .*'9', a level that the fit has not seen"):
        fit.predict(distant)
    with pytest.raises(InputError, match=r"row 1: .*outside the spline's range"):
        fit_occupancy(SURVEY, "y", "bs(elev, df = 4)").predict(distant)
    extended = fit_occupancy(SURVEY, "y", "bs(elev, df = 4, extrapolation = 'extend')")
    assert extended.predict(distant)["extrapolated"].tolist() == [False, True]


@pytest.mark.slow
def test_predictions_keep_their_columns_and_mark_extrapolation(tmp_path):
    fit = fit_occupancy(SURVEY, "y", "elev + habitat", "date")
    (tmp_path / "new.csv").write_text(
        "id,x,elev,habitat,note,row\n007,2600123.123456,500,scrub,a,1\n08,1.10,9000,forest,,2\n"
    )
    predictions = fit.predict_submodels(tmp_path / "new.csv")
    assert predictions[
        ["id", "elev", "extrapolated", "outside", "input_row"]
    ].to_numpy().tolist() == [
        ["007", 500, False, "", "1"],
        ["08", 9000, True, "elev", "2"],
    ]
    fit.save(tmp_path / "out", predictions=predictions)
    assert ",007,2600123.123456,500,scrub,a,1\n" in (tmp_path / "out/predictions.csv").read_text()
    assert "extrapolated in elev" in fit.summary(predictions=predictions)

    new_rows = SURVEY[:2].assign(when=pd.to_datetime(["2020-01-01", None]), n=pd.array([1, None]))
    predictions = fit.predict(new_rows.set_axis([5, 5]))
    pd.testing.assert_frame_equal(predictions[new_rows.columns], new_rows.set_axis([5, 5]))
    rows = json.loads(format_json(fit.as_dict(predictions=predictions)))["predictions"]
    assert [(row["when"], row["n"]) for row in rows] == [("2020-01-01 00:00:00", 1), (None, None)]


@pytest.mark.slow
@pytest.mark.parametrize("column", ["elev", "habitat"])
@pytest.mark.parametrize("options", [{"penalty": 1}, {"model": "trees"}], ids=str)
def test_a_covariate_may_be_named_self(column, options):
    formula = "elev + habitat"
    expected = fit_occupancy(SURVEY, "y", formula, **options).as_dict()
    frame = SURVEY.rename(columns={column: "self"})
    actual = fit_occupancy(frame, "y", formula.replace(column, "self"), **options).as_dict()
    assert format_json(actual) == format_json(expected).replace(f'"{column}', '"self')
