"""The estimators that select or average by AICc, compared with `compare_occupancy` and SciPy."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

from ecostudy import compare_occupancy
from ecostudy.occupancy.model.estimators import ESTIMATORS
from ecostudy.occupancy.model.protocols import Estimates, EstimatorOptions, SurveyData
from ecostudy.occupancy.model.solvers.bfgs import Status
from tests.reference import solvers as reference
from tests.support.simulated_surveys import draw_survey


def simulate_and_fit(name, site_count) -> tuple[SurveyData, Estimates]:
    rng, alpha, beta = np.random.default_rng(0), np.array([0.2, 0, 1]), np.array([0, 0.3, 0])
    surveys = [draw_survey(rng, alpha, beta, site_count, 3, missing=0.2)[:3] for _ in range(3)]
    data = SurveyData(*map(np.stack, zip(*surveys, strict=True)))
    return data, ESTIMATORS[name](EstimatorOptions()).fit(data, np.full((1, 2), np.nan))


def test_subset_estimators_equal_compare_occupancy():
    data, best = simulate_and_fit("aicc_best", 150)
    average = simulate_and_fit("aicc_average", 150)[1]
    for index, (x, w, y) in enumerate(
        zip(data.site_design, data.visit_design, data.observed, strict=True)
    ):
        sites = pd.DataFrame(x[:, 1:], columns=["a", "b"])
        columns = [
            pd.DataFrame(values).add_prefix(prefix)
            for prefix, values in zip("ycd", (y, w[..., 1], w[..., 2]), strict=True)
        ]
        comparison = compare_occupancy(
            pd.concat([sites, *columns], axis=1), "y", "a + b", "c + d", subsets=True
        )
        visits = pd.DataFrame(w[:, 0, 1:], columns=["c", "d"])
        for estimates, user_fit in ((best, comparison.best), (average, comparison)):
            logits = estimates.model.take(slice(index, index + 1), slice(1)).predict_logits(
                x[None], w[None]
            )
            expected = user_fit.predict(sites), user_fit.predict(visits, "detection")
            assert_allclose(expit(logits.occupancy[0, 0]), expected[0]["probability"], atol=1e-5)
            assert_allclose(expit(logits.detection[0, 0, 0]), expected[1]["probability"], atol=1e-5)

        theta = best.model.coefficients[index, 0]
        term_mask = theta != 0
        survey = reference.Survey(x[:, term_mask[:3]], w[..., term_mask[3:]], y)
        assert_allclose(
            theta[term_mask], reference.solve_lbfgs(survey, (0, 0), 0 * theta[term_mask]), atol=1e-4
        )
        assert_allclose(
            best.covariance()[index, 0][np.ix_(term_mask, term_mask)],
            comparison.best.covariance,
            atol=1e-5,
        )
        assert not best.covariance()[index, 0, ~term_mask].any()


def test_too_few_sites_for_aicc_is_a_failure():
    for name in ("aicc_best", "aicc_average"):
        data, estimates = simulate_and_fit(name, 3)
        assert (estimates.status == Status.FAILED).all()
        assert np.isnan(
            estimates.model.predict_logits(data.site_design, data.visit_design).occupancy
        ).all()
