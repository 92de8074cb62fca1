"""The measured VC dimension, its study, and SRM with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from ecostudy import Candidate, InputError, vc_dimension
from ecostudy.population.model.vc_dimension import compute_agreement_bound
from tests.reference.nonlinear_models import build_linear_candidate, fit_multibracket
from tests.support.projects import EXAMPLES, build_ricker_study
from tests.support.studies import build_presentation, get_presented_table, run_serially

KIND = "ecostudy.population.study.dimensions:STUDY"


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 6, 11, 20])
def test_linear_plugin_dimension_equals_its_parameter_count(size):
    assert vc_dimension(build_linear_candidate(size), trials=200).estimate == pytest.approx(
        size, rel=0.1
    )


def test_estimate_does_not_depend_on_declared_parameter_count():
    overstated = Candidate(build_linear_candidate(3).fit, parameters=7)
    understated = Candidate(build_linear_candidate(6).fit, parameters=3)
    assert vc_dimension(overstated, trials=300).estimate == pytest.approx(3, rel=0.1)
    assert vc_dimension(understated, trials=300).estimate == pytest.approx(6, rel=0.1)


def test_raw_dimension_is_the_least_squares_fit_of_the_curve():
    actual = vc_dimension("Theta_Logistic", trials=500)
    n, agreement = actual.curve["n"].to_numpy(), actual.curve["agreement"].to_numpy()
    best = minimize_scalar(
        lambda h: np.sum((compute_agreement_bound(n / h) - agreement) ** 2), bounds=(0.5, 4)
    )
    assert actual.raw == pytest.approx(best.x, abs=1e-4)
    assert_allclose(compute_agreement_bound(np.array([0.1, 0.5])), 1, atol=1e-4)
    assert actual.raw < 2 < actual.estimate - 5 * actual.mcse < 3
    assert actual == vc_dimension("theta_logistic", trials=500)
    assert actual != vc_dimension("theta_logistic", trials=500, seed=2)


def test_nonlinear_model_has_dimension_two_over_a_narrow_size_range():
    actual = vc_dimension("hassell", size_range=(1000, 1010), trials=300)
    assert actual.estimate == pytest.approx(2, abs=0.08)


def test_failed_fits_are_counted():
    def fit_or_raise(size, covariates, growth):
        if covariates[0, 0] > 2:
            raise FloatingPointError
        return build_linear_candidate(2).fit(size, covariates, growth)

    actual = vc_dimension(Candidate(fit_or_raise, 2), trials=300)
    assert actual.failed == pytest.approx(0.0228 * 300 * len(actual.curve), abs=25)
    assert f"{actual.failed} fits failed" in repr(actual)
    assert actual.estimate == pytest.approx(2, rel=0.1)


def test_invalid_arguments_are_rejected():
    interpolator = Candidate(lambda size, x, growth: lambda size, x: growth, 2)
    nan_predictor = Candidate(lambda size, x, growth: lambda size, x: np.log(growth), 2)
    for arguments, expected in [
        ({"name": "hasel"}, "did you mean 'hassell'"),
        ({"name": 3}, "name must be a string"),
        ({"name": "nowhere.py:model"}, "there is no file"),
        ({"name": "R", "size_range": (5, 1)}, "low < high"),
        ({"name": "R", "size_range": 5}, "low < high"),
        ({"name": "R", "trials": 5}, "trials must be an integer from 100"),
        ({"name": Candidate(interpolator.fit, 41)}, "40 at most"),
        ({"name": interpolator}, "is 16 or more"),
        ({"name": nan_predictor}, "cannot be measured"),
    ]:
        with pytest.raises(InputError, match=expected):
            vc_dimension(**{"trials": 100, **arguments})


@pytest.mark.slow
def test_the_study_agrees_with_the_function():
    names = ["hassell_I", f"{EXAMPLES}/candidate.py:allee"]
    study = {"kind": KIND, "replicates": 300, "grid": {"candidate": names, "size_ratio": 4}}
    results = run_serially(study)
    for name, row in zip(names, results["summary"].itertuples(), strict=True):
        expected = vc_dimension(name, size_range=(50, 200), trials=300)
        assert abs(row.estimate - expected.estimate) < 3 * np.hypot(
            row.estimate_mcse, expected.mcse
        )
    assert list(
        get_presented_table(build_presentation(study, results), "vc_dimension")["candidate"]
    ) == ["hassell_I", "allee"]


@pytest.mark.slow
def test_srm_measured_is_srm_with_the_measured_dimension():
    grid = {"model": "theta_logistic", "growth_rate": 0.5, "initial_size": 100, "noise_sd": 0.1}
    study = build_ricker_study(
        candidates=["R", "theta_logistic"],
        criteria=["SRM", "SRM_measured"],
        discard="none",
        grid={**grid, "density_effect": -0.005, "series_length": 20},
        replicates=40,
    )
    results, measured = run_serially(study), vc_dimension("theta_logistic").estimate

    def compute_srm_divisor(h):
        return 1 - np.sqrt(h / 20 * (1 - np.log(h / 20)) + np.log(20) / 40)

    expected = []
    for replicate in range(40):
        log_count = results.replay(0, replicate)["log_count"]
        size, growth = np.exp(log_count[:-1]), np.diff(log_count)
        linear_score = np.polyfit(size, growth, 1, full=True)[1][0] / compute_srm_divisor(2)
        nonlinear_sse = fit_multibracket("theta_logistic", size, np.empty((20, 0)), growth)
        expected += [
            "theta_logistic" if nonlinear_sse / compute_srm_divisor(h) < linear_score else "R"
            for h in (3, measured)
        ]
    assert list(results.rows()["selected"]) == expected
    assert expected[::2] != expected[1::2]
    assert (
        get_presented_table(build_presentation(study, results), "vc_dimension")["measured"][0][:4]
        == f"{measured:.2f}"
    )
