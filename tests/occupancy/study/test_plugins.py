"""Plug-in truths, measures and estimators in an occupancy study."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

from ecostudy import InputError, fit_occupancy
from ecostudy.engine.plugins.loading import PluginError
from ecostudy.inputs.yaml_file import read_yaml
from ecostudy.report.tables.table import format_markdown
from tests.support.projects import EXAMPLES, ROOT, build_occupancy_study
from tests.support.studies import build_presentation, get_presented_table, run_serially

TRUE_COEFFICIENTS = {"occupancy": [0.2, 0.9, -0.6], "detection": [-0.1, 0.7]}
RIDGE = {"name": "ridge", "lambdas": 1}
PLUGINS = """
import numpy as np
from scipy.special import expit
from ecostudy import Estimate

def compute_truth(x, w):
    return expit(0.2 + 0.9 * x[:, 1] - 0.6 * x[:, 2]), expit(-0.1 + 0.7 * w[:, :, 1])

def compute_logits(x, w):
    return 3 * x[:, 1], 0.5

def fit_overconfident(x, w, y, lambda_occupancy, lambda_detection):
    if y[0, 0] == 1:
        raise FloatingPointError
    return Estimate(np.array([0.2, 0.9, -0.6, -0.1, 5]), standard_errors=np.full(5, 0.1))

def fit_constant(x, w, y, lambda_occupancy, lambda_detection):
    return Estimate(predict=lambda x, w: (lambda_occupancy, 0.5))

def occupied_mean(outcome):
    return outcome.occupancy[outcome.occupied].mean() if outcome.occupied[0] else None
"""


@pytest.fixture
def plugin_path(tmp_path):
    (tmp_path / "p.py").write_text(PLUGINS)
    return f"{tmp_path}/p.py"


def make_study(**keys):
    return {
        "kind": "occupancy",
        "replicates": 6,
        "truths": {"mine": TRUE_COEFFICIENTS},
        "methods": RIDGE,
        **keys,
    }


def test_user_coefficients_of_unequal_lengths_are_recovered():
    results = run_serially(
        make_study(grid={"sites": 20_000, "visits": 4}, intervals=True, replicates=3)
    )
    assert_allclose(
        np.stack(results.rows()["estimates"]), [[0.2, 0.9, -0.6, -0.1, 0.7]] * 3, atol=0.08
    )
    terms = results["coefficients"]
    assert terms["term"].tolist() == ["Intercept", "x1", "x2", "Intercept", "x1"]
    assert terms["part"].tolist() == ["occupancy"] * 3 + ["detection"] * 2
    assert results.replay(0, 0)["visit_design"].shape == (20_000, 4, 2)


def test_function_truth_generates_its_coefficients_and_detection_rate(plugin_path):
    grid = {"covariates": 2, "sites": 20_000, "detection_rate": [None, 0.2]}
    results = run_serially(
        make_study(truths={"f": f"{plugin_path}:compute_truth"}, grid=grid, replicates=1)
    )
    unshifted, shifted = results.rows()["estimates"]
    assert_allclose(unshifted, [0.2, 0.9, -0.6, -0.1, 0.7, 0], atol=0.12)
    data = results.replay(1, 0)
    assert data["observed"][data["occupied"]].mean() == pytest.approx(0.2, abs=0.01)
    assert shifted[4] == pytest.approx(0.7, abs=0.1)
    summary = results["summary"]
    assert summary[["mse", "bias", "empirical_se"]].isna().all(axis=None)
    assert (summary["occupancy_rmse"] < 0.05).all()
    assert not summary["failed"].any()


def test_named_truths_are_designs_and_numbered_ones_are_averaged():
    truths = {"mine": TRUE_COEFFICIENTS, "flat": {"occupancy": [0], "detection": [0]}}
    study = make_study(truths=truths, grid={"truth": ["mine", "flat", 1, 2, 3], "sites": [60, 120]})
    results = run_serially(study)
    summary, pooled = results["summary"], results["pooled"].set_index(["truth", "sites"])
    drawn = summary[summary["truth"].isin(list("123")) & (summary["sites"] == 60)]["mse"]
    assert_allclose(
        pooled.loc[("drawn", 60), ["mse", "mse_mcse"]].tolist(), [drawn.mean(), drawn.sem()]
    )
    assert pooled["mse_mcse"]["mine", 60] == pytest.approx(summary["mse_mcse"][0])
    assert set(get_presented_table(build_presentation(study, results), "by_truth")["truth"]) == {
        "mine",
        "flat",
        "drawn",
    }


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"grid": {"truth": "mien"}}, "there is no truth 'mien'; did you mean 'mine'"),
        ({"grid": {"covariates": 4}}, "covariates does not apply to the truth mine"),
        ({"grid": {"truth": 0}}, "must be a positive integer or a name"),
        ({"truths": {"mine": {"occupancy": [1]}}}, "truths.mine.detection: this key is required"),
        ({"truths": {"mine": {**TRUE_COEFFICIENTS, "detection": []}}}, "truths.mine.detection"),
        ({"truths": {"mine": "steep"}}, "must be file.py:name"),
        ({"truths": {"7": TRUE_COEFFICIENTS}}, "reserved for drawn truths"),
        ({"measures": ["mean_ocupancy"]}, "did you mean 'mean_occupancy'"),
    ],
)
def test_invalid_config_is_rejected(keys, expected):
    with pytest.raises(InputError, match=expected):
        run_serially(make_study(**keys))


def test_truth_outside_the_unit_interval_is_rejected(plugin_path):
    with pytest.raises(PluginError, match="from 0 to 1"):
        run_serially(make_study(truths={"f": f"{plugin_path}:compute_logits"}))


def test_a_study_computes_the_measures_that_it_lists(plugin_path):
    study = make_study(
        measures=["log_score", f"{plugin_path}:occupied_mean", f"{EXAMPLES}/measure.py:brier"]
    )
    results = run_serially(study)
    assert not {"mse", "mean_occupancy", "occupancy_accuracy"} & {
        *results["summary"],
        *results.rows(),
    }
    tests = [results.replay(0, replicate)["test"] for replicate in range(6)]
    fits = results.rows()["estimates"]
    psi = [expit(test["site_design"] @ fit[:3]) for test, fit in zip(tests, fits, strict=True)]
    brier = [np.mean((p - test["occupied"]) ** 2) for p, test in zip(psi, tests, strict=True)]
    summary = results["summary"].iloc[0]
    assert summary["brier"] == pytest.approx(np.mean(brier))
    missing_count = sum(not test["occupied"][0] for test in tests)
    assert (summary["occupied_mean_missing"], summary["failed"]) == (missing_count, 0)
    presentation = build_presentation(study, results)
    assert f"has no value for {missing_count} fit" in " ".join(presentation.findings)
    assert "Brier score" in get_presented_table(presentation, "measures")


def test_coverage_uses_plugin_standard_errors_and_counts_failures_as_not_covered(plugin_path):
    study = make_study(
        methods=[RIDGE, f"{plugin_path}:fit_overconfident"], lambda_occupancy=1, lambda_detection=1
    )
    results = run_serially(study | {"intervals": True, "replicates": 20})
    row = results["summary"].iloc[1]
    assert 0 < row["failed"] < 20
    assert row["coverage"] == pytest.approx(0.8 * (1 - row["failed"] / 20))
    assert np.isnan(row["mean_occupancy_coverage"])
    assert results["differences"]["failed"].item() == row["failed"]
    assert results["coefficients"]["coverage"].tolist()[-2:] == [1 - row["failed"] / 20, 0]


def test_a_plugin_without_coefficients_is_cross_validated(plugin_path):
    method = {
        "name": "flat",
        "estimator": f"{plugin_path}:fit_constant",
        "lambdas": [0.1, 0.7, 0.99],
    }
    truths = {"t": {"occupancy": [0.85], "detection": [0]}}
    for folds, sites in ((4, 300), ("sites", 150)):
        grid = {"visits": 4, "sites": sites}
        results = run_serially(
            make_study(truths=truths, methods=method | {"folds": folds}, grid=grid, replicates=2)
        )
        assert (results.rows()["lambda_occupancy"] == 0.7).all()
        row = results["summary"].iloc[0]
        assert (row["failed"], np.isnan(row["mse"])) == (0, True)
        assert row["occupancy_rmse"] == pytest.approx(expit(0.85) - 0.7)


def test_detection_measures_are_nan_for_a_classifier(tmp_path):
    method = {"name": "knn", "estimator": f"{EXAMPLES}/classifier.py:neighbours", "lambdas": 15}
    study = make_study(methods=[RIDGE, method], grid={"sites": [60, 120]})
    results = run_serially(study)
    knn = results["summary"].query("method == 'knn'")
    assert knn[["mse", "log_score", "detection_rmse", "occupancy_accuracy"]].isna().all(axis=None)
    assert (knn["mean_occupancy_bias"] < -0.05).all()
    assert not results["differences"]["failed"].any()
    presentation = build_presentation(study, results)
    assert (
        "knn has the better mean per-survey RMSE of occupancy in 0 of 2" in presentation.findings[0]
    )
    assert "nan" not in " ".join(map(format_markdown, presentation.tables)).split()
    for figure in presentation.figures:
        figure.draw(Figure())


def test_study_cross_validation_matches_fit_occupancy():
    grid = [0.01, 0.1, 0.3, 1, 3, 10, 30, 100]
    method = {"name": "cv", "folds": "sites"}
    study = build_occupancy_study(
        methods=method,
        lambda_occupancy=grid,
        lambda_detection=grid,
        replicates=3,
        grid={"detection_rate": 0.6, "occupancy_rate": 0.5},
    )
    results = run_serially(study)
    for fit in results.rows().itertuples():
        data = results.replay(0, fit.replicate)
        columns = {f"x{k}": data["site_design"][:, k] for k in (1, 2)}
        for t in range(2):
            columns[f"y.{t}"] = data["observed"][:, t]
            columns |= {f"w{k}.{t}": data["visit_design"][:, t, k] for k in (1, 2)}
        expected = fit_occupancy(
            pd.DataFrame(columns), "y", "x1 + x2", "w1 + w2", penalty="cv", standardise=False
        )
        assert list(expected.penalty.values()) == [fit.lambda_occupancy, fit.lambda_detection]
        assert_allclose(expected.coefficients["estimate"], fit.estimates, atol=1e-5)


def compute_exact_moments(site_count, visit_count, psi, p):
    """Compute the mean and sd of the occupancy MLE by enumerating its sufficient statistics."""
    site_detection_probability = 1 - (1 - p) ** visit_count
    site_pmf = np.r_[
        0, binom.pmf(range(1, visit_count + 1), visit_count, p) / site_detection_probability
    ]
    total_pmf = np.ones(1)
    moments = np.zeros(2)
    for detected_count in range(1, site_count + 1):
        total_pmf = np.convolve(total_pmf, site_pmf)
        for total in range(detected_count, visit_count * detected_count + 1):
            rate = np.clip(total / detected_count, 1 + 1e-4, visit_count - 1e-9)
            fitted = brentq(
                lambda q, r=rate: visit_count * q / (1 - (1 - q) ** visit_count) - r, 1e-6, 1
            )
            estimate = min(1, detected_count / site_count / (1 - (1 - fitted) ** visit_count))
            probability = (
                binom.pmf(detected_count, site_count, psi * site_detection_probability)
                * total_pmf[total]
            )
            moments += probability * np.array([estimate, estimate**2])
    return moments[0], np.sqrt(moments[1] - moments[0] ** 2)


@pytest.mark.slow
def test_small_surveys_study_matches_exact_enumeration():
    study = read_yaml(ROOT / "config/studies/small_surveys.yaml").data["studies"]["constant"]
    results = run_serially(study | {"replicates": 600})
    row = results["summary"].query("sites == 40 and visits == 5").iloc[0]
    for name, expected in zip(
        ("", "_empirical_se"), compute_exact_moments(40, 5, 0.7, 0.3), strict=True
    ):
        column = f"mean_occupancy{name}"
        assert abs(row[column] - expected) < 3 * row[f"{column}_mcse"]
    figures = build_presentation(study, results).figures
    assert [figure.name for figure in figures] == ["by_sites", "by_visits"]
    figures[0].draw(canvas := Figure())
    assert all(len(panel.lines) >= 3 for panel in canvas.axes)
    assert [text.get_text() for text in canvas.legends[0].texts] == [
        f"visits {n}" for n in (2, 5, 10)
    ]
