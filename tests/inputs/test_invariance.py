"""Results are invariant to row and column order, units, origins, level names and layout."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from calibration import censuses, surveys
from ecostudy import fit_occupancy, select_model

FORMULAS = [
    "x + I(x^2) + z + habitat",
    "x * z + habitat",
    "x * habitat",
    "I(x^3) + I(x^2) + x + z * aspect",
    "habitat * aspect + poly(x, 2)",
    "x + z + I(x * z)",
]
PENALTIES = [
    {},
    {"penalty": 2},
    {"penalty": "cv"},
    {"penalty": (3, 1), "l1_ratio": 1},
    {"penalty": "cv", "l1_ratio": 0.5},
]


def shuffle_frame(frame, rng):
    return frame.sample(frac=1, random_state=rng)[rng.permutation(frame.columns)]


def apply_random_affine(values, rng):
    """Shift and rescale `values` by random amounts, as a change of origin and units does."""
    return (values + rng.uniform(-100, 100)) * 10 ** rng.uniform(-3, 3)


def compute_survey_results(frame, formula, **options):
    fit = fit_occupancy(frame, "y", formula, "w + I(w^2)", site="site", **options)
    sites = frame.drop_duplicates("site").sort_values("site")
    goodness_of_fit = fit.fit_test(39)
    statistics = [
        [fit.log_likelihood, fit.aicc, *fit.penalty.values()],
        [goodness_of_fit.chi_square, goodness_of_fit.p_value, goodness_of_fit.c_hat],
        fit.posterior.sort_values("site")["posterior"],
        fit.predict(sites).iloc[:, :3].to_numpy().ravel(),
    ]
    return fit.status, np.concatenate(statistics)


@pytest.mark.slow
@pytest.mark.parametrize("options", PENALTIES, ids=str)
@pytest.mark.parametrize("seed", range(len(FORMULAS)))
def test_survey_fit_is_invariant_to_order_units_and_layout(seed, options):
    rng = np.random.default_rng(seed)
    wide = surveys.SurveyDesign(160, 4, missing_rate=0.15, has_extra_terms=True).draw_survey(rng)
    wide["site"] = [f"s{index:03}" for index in range(160)]
    wide["habitat"] = wide["habitat"].where(wide.index % 4 > 0, "d")
    wide["aspect"] = rng.choice(["north", "south"], 160)
    status, expected = compute_survey_results(wide, FORMULAS[seed], **options)
    assert status == "converged"

    long = pd.wide_to_long(wide, ["y", "w"], "site", "visit").reset_index()
    transformed = long.dropna().assign(
        **{name: apply_random_affine(long[name], rng) for name in "xzw"}
    )
    transformed["habitat"] = transformed["habitat"].map(dict(zip("abcd", "zyxw", strict=True)))
    transformed["aspect"] = transformed["aspect"].map({"north": "up", "south": "down"})
    for frame, layout in (
        (shuffle_frame(wide, rng), {}),
        (shuffle_frame(transformed, rng), {"visit": "visit"}),
    ):
        actual = compute_survey_results(frame, FORMULAS[seed], **options, **layout)
        assert actual[0] == status
        assert_allclose(actual[1], expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_long_survey_without_visit_column_is_invariant_to_row_order(seed):
    rng = np.random.default_rng(seed)
    frame = surveys.SurveyDesign(120, 5, missing_rate=0.2, is_long=True).draw_survey(rng)
    expected = compute_survey_results(shuffle_frame(frame, rng), "x")[1]
    assert_allclose(compute_survey_results(frame, "x")[1], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [None, "x0"])
@pytest.mark.parametrize("seed", range(6))
def test_census_selection_is_invariant_to_order_and_units(seed, threshold):
    rng = np.random.default_rng(seed)
    frame = censuses.CensusDesign(35, 0.5, -0.005, 0.15, 2, missing_count=2).draw_census(rng)[0]
    transformed = frame.assign(
        year=frame["year"] + 1900,
        N=frame["N"] * (scale := 10 ** rng.uniform(-3, 3)),
        x0=apply_random_affine(frame["x0"], rng),
        x1=apply_random_affine(frame["x1"], rng),
    )
    expected, actual = (
        select_model(census, covariates=["x0", "x1"], threshold=threshold, criterion="FPE")
        for census in (frame, shuffle_frame(transformed, rng))
    )
    assert expected.selected == actual.selected
    pd.testing.assert_frame_equal(expected.candidates, actual.candidates, rtol=1e-6)
    assert expected.density_test == pytest.approx(actual.density_test)
    limits = ["median", "lower", "upper"]
    assert_allclose(actual.forecast[limits], scale * expected.forecast[limits], rtol=1e-5)
    pd.testing.assert_frame_equal(
        *(selection.check(30, progress=False).table for selection in (expected, actual))
    )
