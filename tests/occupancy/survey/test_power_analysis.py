"""Derived parameters, power analysis and the bootstrap, against independent computations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import norm
from statsmodels.tools.numdiff import approx_fprime

from calibration.surveys import SurveyDesign
from ecostudy import InputError, fit_occupancy
from ecostudy.occupancy.survey.logistic.replicates import SurveySize, simulate_replicates

Z = norm.ppf(0.975)
FRAME = SurveyDesign(150, 4, detection_intercept=-0.7, missing_rate=0.3).draw_survey(
    np.random.default_rng(0)
)


@pytest.fixture(scope="module")
def fit():
    return fit_occupancy(FRAME, "y", "x + offset(z / 2)", "w")


def test_derived_parameters_equal_the_delta_method_by_finite_differences(fit):
    y, w = (FRAME.filter(regex=rf"^{stem}\d").to_numpy() for stem in "yw")
    is_detected = np.nansum(y, axis=1) > 0

    def compute_probabilities(theta):
        psi = expit(theta[0] + theta[1] * FRAME["x"] + FRAME["z"] / 2).to_numpy()
        p = np.where(np.isnan(y), np.nan, expit(theta[2] + theta[3] * w))
        nondetection = np.nanprod(1 - p, axis=1)
        return (
            psi,
            p,
            nondetection,
            np.where(is_detected, 1, psi * nondetection / (psi * nondetection + 1 - psi)),
        )

    def compute_means(theta):
        psi, p, nondetection, posterior = compute_probabilities(theta)
        return np.array([psi.mean(), np.nanmean(p), 1 - nondetection.mean(), posterior.sum()])

    theta = fit.coefficients["estimate"].to_numpy()
    jacobian = approx_fprime(theta, compute_means, centered=True)
    values = compute_means(theta)
    errors = np.sqrt(np.diag(jacobian @ fit.covariance.to_numpy() @ jacobian.T))
    probabilities, half_widths = values[:3], Z * errors[:3] / (values[:3] * (1 - values[:3]))
    limits = expit(logit(probabilities) + np.array([-half_widths, half_widths]))
    names = ["mean_occupancy", "detection_per_visit", "detection_any_visit"]
    assert_allclose(fit.headline.loc[names].T, [probabilities, errors[:3], *limits], atol=1e-6)

    posterior, occupied = compute_probabilities(theta)[3], fit.headline.loc["occupied_sites"]
    error = np.sqrt(errors[3] ** 2 + posterior @ (1 - posterior))
    assert_allclose(occupied[:2], [values[3], error], atol=1e-4)
    assert is_detected.sum() <= occupied["lower"] < values[3] < occupied["upper"] <= 150
    required_visits = fit.headline.loc["visits_needed", ["estimate", "upper", "lower"]]
    for visit_count, p in zip(required_visits, [probabilities[1], *limits[:, 1]], strict=True):
        assert (1 - p) ** visit_count <= 0.05 < (1 - p) ** (visit_count - 1)


def test_boundary_fits_have_limits_only_for_determined_parameters():
    all_occupied = fit_occupancy(pd.DataFrame({"y1": [1, 0] * 10, "y2": [0, 1] * 10})).as_dict()
    assert all_occupied["mean_occupancy"]["lower"] is None
    assert list(all_occupied["occupied_sites"].values()) == [20, 0, 20, 20]
    frame = FRAME.copy()
    frame.loc[frame["habitat"] == "c", ["y0", "y1", "y2", "y3"]] *= 0
    one_empty_level = fit_occupancy(frame, "y", "habitat")
    assert one_empty_level.status == "boundary"
    assert one_empty_level.headline["lower"].notna().all()


def test_resampling_balances_sites_and_draws_each_site_s_own_visits(fit):
    pipeline, true_coefficients = fit.pipeline, fit.diagnostics.optimum.coefficients
    site_values, visit_values = (design[0][..., 1] for design in pipeline.designs)
    for size in (SurveySize(400, 6), SurveySize(40, None), SurveySize(None, 2)):
        data = next(
            simulate_replicates(
                pipeline, true_coefficients, np.random.default_rng(0), 3, None, size
            )
        ).data
        source_indices = (data.site_design[0, :, 1, None] == site_values).argmax(axis=1)
        assert np.ptp(np.bincount(source_indices, minlength=150)) <= 1
        assert data.observed.shape == (1, size.sites or 150, size.visits or 4)
        assert_allclose(data.offsets.site[0], pipeline.offsets.site[0, source_indices])
        for resampled, y, site in zip(
            data.visit_design[0, ..., 1], data.observed[0], source_indices, strict=True
        ):
            original = visit_values[site, pipeline.visit_mask[site]]
            resampled = resampled[~np.isnan(y)]
            assert len(resampled) == (size.visits or len(original))
            assert set(resampled) <= set(original)
            assert len(set(resampled)) == min(len(original), len(resampled))


def test_precision_and_power_match_asymptotic_theory():
    # In so large a pilot, the observed information equals the expected information.
    pilot = SurveyDesign(8000, 3, slope=0.2).draw_survey(np.random.default_rng(1))
    fit = fit_occupancy(pilot, "y", "x + z", "w", starts=1)
    performance = fit.check(300, sites=800, progress=False)
    table, errors = fit.coefficients, fit.coefficients["standard_error"] * np.sqrt(10)
    assert_allclose(performance.table["empirical_se"], errors, rtol=0.15)
    power = norm.sf(Z - table["estimate"] / errors) + norm.sf(Z + table["estimate"] / errors)
    assert_allclose(
        performance.table["power"], np.where(table["term"] == "Intercept", np.nan, power), atol=0.1
    )
    error = fit.headline.loc["mean_occupancy", "standard_error"] * np.sqrt(10)
    actual = [performance.mean_occupancy["rmse"], performance.mean_occupancy["interval_width"]]
    assert_allclose(actual, [error, 2 * Z * error], rtol=0.15)


def test_check_warns_for_a_size_too_small_to_contain_every_level():
    for options in ({}, {"penalty": "cv"}):
        fit = fit_occupancy(FRAME, "y", "habitat", **options)
        performance = fit.check(10, sites=3, visits=2, progress=False)
        assert "of 3 sites with 2 visits each" in performance.conclusion
        assert "Be cautious" in performance.conclusion
    with pytest.raises(InputError, match="exceeds the limit"):
        fit.check(sites=10**6, visits=100)
    with pytest.raises(InputError, match="number of visits must be an integer from 1"):
        fit.check(visits=0)


@pytest.mark.slow
def test_the_bootstrap_passes_each_refit_to_the_statistic(fit):
    refits = []

    def compute_statistic(refit):
        refits.append(refit)
        return {
            "slope": refit.coefficients["estimate"][1],
            "detections": np.nansum(refit.survey.observed),
        }

    bootstrap = fit.parametric_bootstrap(compute_statistic, 199, progress=False)
    frame = FRAME.copy()
    frame[["y0", "y1", "y2", "y3"]] = refits[7].survey.observed
    expected_fit = fit_occupancy(frame, "y", "x + offset(z / 2)", "w")
    assert bootstrap.samples["slope"][6] == pytest.approx(
        expected_fit.coefficients["estimate"][1], abs=1e-5
    )
    assert bootstrap.samples["detections"].mean() == pytest.approx(np.nansum(fit.fitted), rel=0.02)
    row, values = bootstrap.table.iloc[0], np.sort(bootstrap.samples["slope"])
    shift = 2 * norm.ppf(np.mean(values < row["estimate"]))
    ranks = np.searchsorted(values, [row["lower"], row["upper"]]) + 1
    assert_allclose(ranks, 200 * norm.cdf([shift - Z, shift + Z]), atol=1)
    assert row["p_value"] == (1 + (values >= row["estimate"]).sum()) / 200
    assert row["standard_error"] == pytest.approx(values.std(ddof=1))


def test_a_statistic_that_fails_is_counted_or_explained(fit):
    def compute_failing_statistic(refit):
        return 1 / int(refit.log_likelihood >= fit.log_likelihood)

    table = fit.parametric_bootstrap(compute_failing_statistic, 100, progress=False).table
    assert 20 < table["failed"].item() < 80
    assert table["lower"].isna().all()
    for statistic, expected in [
        (lambda refit: refit.coefficients, "not this DataFrame"),
        (lambda refit: None, "not this NoneType"),
        (lambda refit: [0] * (1 + (refit is fit)), "the same names and length"),
        ("AIC", "must be a function"),
    ]:
        with pytest.raises(InputError, match=expected):
            fit.parametric_bootstrap(statistic, 5, progress=False)
