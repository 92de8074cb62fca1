"""Calibrate the intervals and the fit test of `fit_occupancy` on simulated surveys."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import sem

from calibration.results import (
    COVERAGE,
    EMPIRICAL_RATIO,
    MEAN_RATIO,
    REJECTION_RATE,
    CalibrationResult,
    compute_coverage,
    compute_rejection,
    summarise_mean,
    summarise_se_ratio,
)
from ecostudy import compare_occupancy, fit_occupancy

NEW_SITES = pd.DataFrame({"x": [-1.5, 0, 1.5], "z": 0.0, "habitat": ["a", "b", "c"]})
NEW_VISITS = pd.DataFrame({"w": [-1.5, 0, 1.5], "visit": [1, 2, 3]})


class SurveyDesign(NamedTuple):
    """A logistic data-generating model for a survey, and the `options` of its fit."""

    site_count: int
    visit_count: int
    options: dict = {}  # noqa: RUF012
    detection_intercept: float = 0.0
    slope: float = 1.0
    missing_rate: float = 0.0
    has_extra_terms: bool = False  # adds a square, a null covariate and a factor
    is_long: bool = False
    has_offsets: bool = False  # x and w are offsets, with a level for each habitat and visit

    @property
    def formula(self):
        return "x + I(x^2) + z + habitat" if self.has_extra_terms else "x"

    @property
    def true_coefficients(self):
        if self.has_offsets:
            return np.array([0.3] * 3 + [self.detection_intercept] * self.visit_count)
        extra = [-0.5, 0, 0.6, -0.6] if self.has_extra_terms else []
        return np.array([0.3, self.slope, *extra, self.detection_intercept, 0.6])

    def compute_occupancy(self, sites):
        logit = 0.3 + self.slope * sites["x"]
        if self.has_extra_terms:
            logit += -0.5 * sites["x"] ** 2 + sites["habitat"].map({"a": 0, "b": 0.6, "c": -0.6})
        return expit(logit.to_numpy())

    def draw_survey(self, rng):
        return self.draw_with_truth(rng)[0]

    def draw_with_truth(self, rng):
        """Return a survey, and the true values of its derived parameters by name."""
        sites = pd.DataFrame(rng.normal(size=(self.site_count, 2)), columns=["x", "z"])
        sites["habitat"] = np.resize(["a", "b", "c"], self.site_count)
        w = rng.normal(size=(self.site_count, self.visit_count))
        occupied = rng.random(self.site_count) < self.compute_occupancy(sites)
        y = (
            (rng.random(w.shape) < expit(self.detection_intercept + 0.6 * w)) & occupied[:, None]
        ) * 1.0
        y[:, 1:][rng.random((self.site_count, self.visit_count - 1)) < self.missing_rate] = np.nan
        detection = expit(self.detection_intercept + 0.6 * w) * ~np.isnan(y)
        per_visit = detection.sum() / np.isfinite(y).sum()
        true_values = {
            "mean_occupancy": self.compute_occupancy(sites).mean(),
            "occupied_sites": occupied.sum(),
            "detection_per_visit": per_visit,
            "detection_any_visit": 1 - (1 - detection).prod(axis=1).mean(),
            "visits_needed": np.ceil(np.log(0.05) / np.log(1 - per_visit)),
        }
        if self.is_long:
            rows = sites.loc[sites.index.repeat(self.visit_count)].reset_index(names="site")
            return rows.assign(y=y.ravel(), w=w.ravel()).sort_values("y"), true_values
        wide = [pd.DataFrame(y).add_prefix("y"), pd.DataFrame(w).add_prefix("w")]
        return pd.concat([sites, *wide], axis=1), true_values

    def draw_and_fit(self, rng, seed):
        return self.fit_survey(self.draw_survey(rng), seed)

    def fit_survey(self, frame, seed):
        site = "site" if self.is_long else None
        formulas = (self.formula, "w")
        if self.has_offsets:
            formulas = f"habitat - 1 + offset({self.slope} * x)", "visit - 1 + offset(0.6 * w)"
        return fit_occupancy(frame, "y", *formulas, site=site, seed=seed, **self.options)


# A design's name seeds its random stream, so renaming it changes its results.
DESIGNS = {
    "250 sites, 4 visits": SurveyDesign(250, 4),
    "40 sites, 3 visits": SurveyDesign(40, 3),
    "40 sites, 3 visits, detection 0.25": SurveyDesign(40, 3, detection_intercept=-1.1),
    "60 sites, 30 visits": SurveyDesign(60, 30, detection_intercept=-2.2),
    "100 sites, half of 6 visits missed": SurveyDesign(
        100, 6, missing_rate=0.6, has_extra_terms=True
    ),
    "long file sorted by y, 80 sites": SurveyDesign(80, 5, is_long=True),
    "cross-validated ridge, 45 sites": SurveyDesign(45, 4, {"penalty": "cv"}, has_extra_terms=True),
    "cross-validated lasso, 100 sites": SurveyDesign(
        100, 3, {"penalty": "cv", "l1_ratio": 1}, has_extra_terms=True
    ),
    "ridge by 5 folds, slope 2.5": SurveyDesign(80, 3, {"penalty": "cv", "folds": 5}, slope=2.5),
    "ridge with λ = 30": SurveyDesign(150, 4, {"penalty": 30}, has_extra_terms=True),
    "offsets and no intercepts, 90 sites": SurveyDesign(90, 3, missing_rate=0.2, has_offsets=True),
    "100 sites, 2 visits": SurveyDesign(100, 2, has_extra_terms=True),
}
AVERAGING_DESIGN_NAMES = [
    "250 sites, 4 visits",
    "40 sites, 3 visits",
    "40 sites, 3 visits, detection 0.25",
    "100 sites, half of 6 visits missed",
]
BOOTSTRAP_DESIGN_NAMES = ["40 sites, 3 visits", "40 sites, 3 visits, detection 0.25"]
# The design of a pilot survey, and the site and visit counts of the planned survey.
POWER_ANALYSES = {
    "60 sites × 2 visits, from 600 × 4": (SurveyDesign(600, 4), 60, 2),
    "45 sites × 6 visits, from 200 × 3, detection 0.25": (
        SurveyDesign(200, 3, detection_intercept=-1.1),
        45,
        6,
    ),
}


def _compute_interval_coverage(design: SurveyDesign, fit, true_values):
    """Return the coverage indicators of the predictions, and of the derived parameters."""
    predictions = pd.concat([fit.predict(NEW_SITES), fit.predict(NEW_VISITS, "detection")])
    detection = expit(design.detection_intercept + 0.6 * NEW_VISITS["w"].to_numpy())
    table = fit.headline.loc[list(true_values)]
    return (
        compute_coverage(
            predictions["lower"],
            predictions["upper"],
            np.r_[design.compute_occupancy(NEW_SITES), detection],
        ),
        compute_coverage(table["lower"], table["upper"], list(true_values.values())),
    )


def _summarise_derived_parameters(prefix, name, is_covered):
    is_covered = np.array(is_covered)
    return [
        summarise_mean(f"{prefix} mean occupancy", name, COVERAGE, is_covered[:, 0]),
        summarise_mean(f"{prefix} occupied sites", name, COVERAGE, is_covered[:, 1]),
        summarise_mean(f"{prefix} detection, visits needed", name, COVERAGE, is_covered[:, 2:]),
    ]


def calibrate_survey(name, scale):
    """Measure one model's intervals, standard errors, goodness-of-fit test and c-hat."""
    design, rng = DESIGNS[name], np.random.default_rng(list(name.encode()))
    term_coverage, interval_coverage, centres, errors, tests = [], [], [], [], []
    for seed in range(int(400 * scale)):
        frame, true_values = design.draw_with_truth(rng)
        fit = design.fit_survey(frame, seed)
        table = fit.coefficients
        term_coverage.append(
            compute_coverage(table["lower"], table["upper"], design.true_coefficients)
        )
        centres.append((table["lower"] + table["upper"]) / 2)
        errors.append(table["standard_error"])
        interval_coverage.append(_compute_interval_coverage(design, fit, true_values))
        tests.append(fit.fit_test(99))
    prediction_coverage, derived_coverage = zip(*interval_coverage, strict=True)
    return [
        summarise_mean("Survey: worst coefficient", name, COVERAGE, term_coverage),
        summarise_mean("Survey: worst prediction", name, COVERAGE, prediction_coverage),
        summarise_se_ratio("Survey: standard errors", name, centres, errors),
        summarise_mean(
            "Survey: fit test",
            name,
            REJECTION_RATE,
            [compute_rejection(test.p_value) for test in tests],
        ),
        summarise_mean("Survey: c-hat", name, MEAN_RATIO, [test.c_hat for test in tests]),
        *_summarise_derived_parameters("Survey:", name, derived_coverage),
    ]


def calibrate_model_averaging(name, scale):
    """Measure the coverage of averages over all subsets of the true terms and a null covariate."""
    design, rng = DESIGNS[name], np.random.default_rng([1, *name.encode()])
    formula, interval_coverage, term_coverage = (
        design.formula if design.has_extra_terms else "x + z",
        [],
        [],
    )
    true_coefficients = (
        design.true_coefficients
        if design.has_extra_terms
        else np.insert(design.true_coefficients, 2, 0)
    )
    for seed in range(int(300 * scale)):
        frame, true_values = design.draw_with_truth(rng)
        comparison = compare_occupancy(frame, "y", formula, "w", subsets=True, seed=seed)
        interval_coverage.append(_compute_interval_coverage(design, comparison, true_values))
        table = comparison.averaged_coefficients
        term_coverage.append(compute_coverage(table["lower"], table["upper"], true_coefficients))
    prediction_coverage, derived_coverage = zip(*interval_coverage, strict=True)
    return [
        summarise_mean("Survey: worst averaged coefficient", name, COVERAGE, term_coverage),
        summarise_mean("Survey: worst averaged prediction", name, COVERAGE, prediction_coverage),
        *_summarise_derived_parameters("Survey: averaged", name, derived_coverage),
    ]


def calibrate_overdispersion(c_hat, scale):
    """Measure coverage when every site is duplicated, so that the true c-hat is 2."""
    design, rng, is_covered = SurveyDesign(120, 4), np.random.default_rng(2), []
    for seed in range(int(300 * scale)):
        frame, true_values = design.draw_with_truth(rng)
        duplicated = pd.concat([frame, frame], ignore_index=True)
        fit = fit_occupancy(duplicated, "y", "x", "w", c_hat=c_hat, bootstrap=99, seed=seed)
        table = pd.concat([fit.coefficients, fit.headline[:1]])
        truth = np.r_[design.true_coefficients, true_values["mean_occupancy"]]
        is_covered.append(compute_coverage(table["lower"], table["upper"], truth))
    name = f"120 sites entered twice, `--c-hat {c_hat}`"
    return [summarise_mean("Survey: worst interval under c-hat", name, COVERAGE, is_covered)]


def _compute_statistics(fit):
    """Return the occupancy slope, mean occupancy and a lack-of-fit statistic."""
    residuals = fit.survey.observed - fit.fitted
    slope = fit.coefficients["estimate"][1]
    return slope, fit.posterior["occupancy"].mean(), np.sum(np.nansum(residuals, axis=1) ** 2)


def calibrate_bootstrap(name, scale):
    """Measure the parametric bootstrap's coverage and type I error rate."""
    design, rng = DESIGNS[name]._replace(options={"starts": 2}), np.random.default_rng(3)
    is_covered, p_values = [], []
    for seed in range(int(200 * scale)):
        frame, true_values = design.draw_with_truth(rng)
        table = (
            design.fit_survey(frame, seed)
            .parametric_bootstrap(_compute_statistics, 79, progress=False)
            .table
        )
        truth = [design.slope, true_values["mean_occupancy"]]
        is_covered.append(compute_coverage(table["lower"][:2], table["upper"][:2], truth))
        p_values.append(table["p_value"][2])
    return [
        summarise_mean("Survey: bootstrap interval", name, COVERAGE, is_covered),
        summarise_mean(
            "Survey: bootstrap p-value",
            name,
            REJECTION_RATE,
            list(map(compute_rejection, p_values)),
        ),
    ]


def calibrate_power_analysis(name, scale):
    """Compare the predictions of `check` with new surveys simulated from the pilot's fit."""
    (design, site_count, visit_count), rng = POWER_ANALYSES[name], np.random.default_rng(4)
    pilot, survey_count = design.draw_and_fit(rng, 1), int(600 * scale)
    alpha, slope, beta, w_slope = pilot.coefficients["estimate"]
    check = pilot.check(2 * survey_count, sites=site_count, visits=visit_count, progress=False)
    is_significant, squared_errors, widths = [], [], []
    for _ in range(survey_count):
        x, w = rng.normal(size=site_count), rng.normal(size=(site_count, visit_count))
        occupancy = expit(alpha + slope * x)
        y = (rng.random(w.shape) < expit(beta + w_slope * w)) & (
            rng.random(site_count) < occupancy
        )[:, None]
        wide = [pd.DataFrame(y * 1).add_prefix("y"), pd.DataFrame(w).add_prefix("w")]
        fit = fit_occupancy(pd.concat(wide, axis=1).assign(x=x), "y", "x", "w")
        slopes, mean = fit.coefficients.loc[[1, 3]], fit.headline.loc["mean_occupancy"]
        is_significant.append((slopes["lower"] > 0) | (slopes["upper"] < 0))
        squared_errors.append((mean["estimate"] - occupancy.mean()) ** 2)
        widths.append(np.nan_to_num(mean["upper"] - mean["lower"], nan=1))

    def summarise_ratio(quantity, estimated, estimated_mcse, empirical, empirical_mcse):
        mcse = (
            estimated / empirical * np.hypot(estimated_mcse / estimated, empirical_mcse / empirical)
        )
        return CalibrationResult(
            f"Survey plan: {quantity}", name, EMPIRICAL_RATIO, estimated / empirical, mcse
        )

    is_significant, mean, rmse = (
        np.array(is_significant) * 1.0,
        check.mean_occupancy,
        np.sqrt(np.mean(squared_errors)),
    )
    powers = check.table.loc[[1, 3], ["power", "power_mcse"]].to_numpy()
    return [
        summarise_ratio(
            "power for occupancy",
            *powers[0],
            is_significant[:, 0].mean(),
            sem(is_significant[:, 0]),
        ),
        summarise_ratio(
            "power for detection",
            *powers[1],
            is_significant[:, 1].mean(),
            sem(is_significant[:, 1]),
        ),
        summarise_ratio(
            "error of occupancy",
            mean["rmse"],
            mean["rmse_mcse"],
            rmse,
            sem(squared_errors) / (2 * rmse),
        ),
        summarise_ratio(
            "width of its interval",
            mean["interval_width"],
            mean["interval_width_mcse"],
            np.mean(widths),
            sem(widths),
        ),
    ]


def calibrate_power_analysis_mcse(scale):
    """Compare the MCSEs of a power analysis with its variation over seeds."""
    frame = DESIGNS["250 sites, 4 visits"].draw_survey(np.random.default_rng(1))
    rows = []
    for seed in range(int(100 * scale)):
        fit = fit_occupancy(frame, "y", "x", "w", seed=seed, starts=1)
        check = fit.check(60, sites=70, visits=3, progress=False)
        rows.append({**check.mean_occupancy, **check.table.loc[3, ["power", "power_mcse"]]})
    table = pd.DataFrame(rows)
    return [
        summarise_se_ratio(
            f"Survey `--check`: error of {name}",
            "70 × 3, from 250 × 4",
            *table[[key, f"{key}_mcse"]].T.to_numpy(),
        )
        for key, name in (("power", "power"), ("rmse", "RMSE"), ("interval_width", "width"))
    ]


def calibrate_check_mcse(scale):
    """Compare the MCSEs of `--check` with the variation of its bias and coverage over seeds."""
    name = "250 sites, 4 visits"
    frame = DESIGNS[name].draw_survey(np.random.default_rng(1))
    tables = [
        fit_occupancy(frame, "y", "x", "w", seed=seed, starts=1).check(60, progress=False).table
        for seed in range(int(100 * scale))
    ]
    return [
        summarise_se_ratio(
            f"Survey `--check`: error of {measure}",
            name,
            [table[measure] for table in tables],
            [table[f"{measure}_mcse"] for table in tables],
        )
        for measure in ("bias", "coverage")
    ]


TASKS = [
    *(partial(calibrate_survey, name) for name in DESIGNS),
    *(partial(calibrate_model_averaging, name) for name in AVERAGING_DESIGN_NAMES),
    *(partial(calibrate_overdispersion, c_hat) for c_hat in (2, "estimate")),
    *(partial(calibrate_bootstrap, name) for name in BOOTSTRAP_DESIGN_NAMES),
    *(partial(calibrate_power_analysis, name) for name in POWER_ANALYSES),
    calibrate_check_mcse,
    calibrate_power_analysis_mcse,
]
