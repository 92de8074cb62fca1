"""Gompertz and plug-in candidates, and plug-in generators, in a Ricker study."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ecostudy import InputError
from tests.support.projects import EXAMPLES, build_ricker_study
from tests.support.studies import build_presentation, get_presented_table, run_serially

PLUGINS = """
import numpy as np
from ecostudy import Candidate

def _fit_line(size, covariates, growth):
    columns = lambda size, x: np.c_[np.ones(len(size)), size, x[:, 0]]
    coefficients = np.linalg.lstsq(columns(size, covariates), growth)[0]
    return lambda size, x: columns(size, x) @ coefficients

def _fit_or_raise(size, covariates, growth):
    if growth[0] > 0:
        raise FloatingPointError
    return _fit_line(size, covariates, growth)

ricker_copy = Candidate(_fit_line, 3, nests=["R"])
failing = Candidate(_fit_or_raise, 3)
unknown_nests = Candidate(_fit_line, 3, nests=["Riker"])
negative_capacity = Candidate(_fit_line, 3, capacity=-1)
non_string_nests = Candidate(_fit_line, 3, nests=[ricker_copy])

def compute_growth(size, covariates, setting):
    return setting.growth_rate - 0.01 * size + 0.3 * covariates[:, 1]
"""


@pytest.fixture
def plugin_path(tmp_path):
    (tmp_path / "p.py").write_text(PLUGINS)
    return f"{tmp_path}/p.py"


def test_gompertz_competes_and_is_neither_larger_nor_smaller_than_ricker():
    grid = {"model": ["gompertz", "R", "M"], "noise_sd": 0.25, "series_length": 50}
    study = build_ricker_study(
        candidates=["M", "R", "RI", "gompertz"], criteria="FPE", grid=grid, replicates=300
    )
    results = run_serially(study)
    chosen = results.rows().groupby("model")["selected"].value_counts(normalize=True)
    rates = results["overall"].set_index("model")[["rate", "too_small", "too_large", "not_nested"]]
    g, r, m = (chosen[model] for model in grid["model"])
    assert g["gompertz"] > 0.5
    expected = [
        [g["gompertz"], g["M"], 0, g["R"] + g["RI"]],
        [r["R"], r["M"], r["RI"], r["gompertz"]],
        [m["M"], 0, 1 - m["M"], 0],
    ]
    assert_allclose(rates, expected, atol=1e-12)
    assert "of another kind, %" in get_presented_table(
        build_presentation(study, results), "confusion"
    )
    assert (
        run_serially(build_ricker_study(grid=grid))["overall"]
        .query("model == 'gompertz'")["rate"]
        .isna()
        .all()
    )


def test_a_plugin_candidate_equals_the_built_in_one_that_it_copies(plugin_path):
    keys = {"criteria": ["SRM", "AICc", "LOO"], "replicates": 30}
    keys["grid"] = {"model": ["M", "RI"], "covariate_effect": 0.1, "horizon": 3, "growth_rate": 0.3}
    expected = run_serially(build_ricker_study(candidates=["M", "R", "RI"], **keys)).rows()
    actual = run_serially(
        build_ricker_study(candidates=[f"{plugin_path}:ricker_copy", "M", "R"], **keys)
    ).rows()
    assert (actual["selected"] == "ricker_copy").any()
    for name in ("failure_message", "warning_message"):
        assert (actual.pop(name) == "").all()
    assert_frame_equal(
        *(frame.assign(selected=frame["selected"].cat.codes) for frame in (expected, actual)),
        rtol=1e-4,
    )


def test_failed_candidate_fits_are_counted_as_undecided(plugin_path):
    summary = run_serially(build_ricker_study(candidates=["M", "R", f"{plugin_path}:failing"]))[
        "summary"
    ]
    assert summary["undecided"].between(5, 35).all()
    assert (summary["failed"] == summary["undecided"]).all()


def test_plugin_generator_determines_the_dynamics(plugin_path):
    grid = {"model": "own", "series_length": 3000, "horizon": 2, "test_draws": 500}
    results = run_serially(
        build_ricker_study(
            generators={"own": f"{plugin_path}:compute_growth"}, grid=grid, replicates=1
        )
    )
    data = results.replay(0, 0)
    assert_allclose(data["coefficients"]["RII"], [1, -0.01, 0, 0.3], atol=0.02)
    size, x = np.exp(data["log_count"][-1]), data["covariates"][-2:, 1]
    for shock in x:
        size *= np.exp(1 - 0.01 * size + 0.3 * shock)
    assert data["future_log_size"].mean() == pytest.approx(np.log(size), abs=0.03)
    assert results["overall"]["rate"].isna().all()


def test_invalid_plugin_config_is_rejected(plugin_path):
    for keys, expected in [
        ({"grid": {"model": "gompetz"}}, "did you mean 'gompertz'"),
        ({"candidates": [f"{plugin_path}:unknown_nests"]}, "unknown_nests nests 'Riker'"),
        ({"candidates": [f"{plugin_path}:negative_capacity"]}, "capacity must be a number above 0"),
        (
            {"candidates": [f"{plugin_path}:non_string_nests"]},
            "nests must be a string, not a Candidate",
        ),
        ({"candidates": [f"{plugin_path}:compute_growth"]}, "is not an ecostudy.Candidate"),
        ({"generators": {"R": f"{EXAMPLES}/candidate.py:allee_growth"}}, "name of a built-in"),
    ]:
        with pytest.raises(InputError, match=expected):
            run_serially(build_ricker_study(**keys))


def test_plugin_candidate_may_replace_a_built_in_nonlinear_model(tmp_path):
    (tmp_path / "p.py").write_text(f"{PLUGINS}\nhassell = ricker_copy\n")
    reference = f"{tmp_path}/p.py:hassell"
    results = run_serially(
        build_ricker_study(candidates=["M", reference], grid={"model": "hassell"})
    )
    assert (results["overall"]["rate"] > 0).all()
    with pytest.raises(InputError, match="listed twice"):
        run_serially(build_ricker_study(candidates=["hassell", reference]))
