"""The example survey and census, and variations of them, for the tests of input parsing."""

import pandas as pd
import pytest

from ecostudy import fit_occupancy, select_model
from tests.support.projects import EXAMPLES

DETECTION_COLUMNS, DATE_COLUMNS = ["y1", "y2", "y3"], ["date1", "date2", "date3"]

MODEL = {"occupancy": "elev", "detection": "date"}

SURVEY = pd.read_csv(EXAMPLES / "simulated_survey.csv", dtype={"site": str})

SURVEY = (
    SURVEY.dropna()
    .reset_index(drop=True)
    .astype(dict.fromkeys(DETECTION_COLUMNS + DATE_COLUMNS, int))
)

CENSUS = pd.read_csv(EXAMPLES / "simulated_census.csv")

HISTORIES = SURVEY[DETECTION_COLUMNS].astype(str).sum(axis=1)


def fit_single_start(data, **options):
    return fit_occupancy(data, starts=1, **options)


def approximate_estimates(data, **options):
    """Return the coefficient estimates for `data` as a `pytest.approx`."""
    return pytest.approx(
        fit_single_start(data, **options).coefficients["estimate"].tolist(), abs=1e-5
    )


def has_same_estimates(data, options, clean_data=SURVEY, model=MODEL):
    """Return whether `data`, read with `options`, gives the same estimates as `clean_data`."""
    actual = fit_single_start(data, **model | options).coefficients["estimate"].tolist()
    return actual == approximate_estimates(clean_data, **model)


def compute_empirical_risks(data, **options):
    return select_model(data, covariates="snow", **options).candidates["empirical_risk"].tolist()


def build_dated_survey(date_format=None):
    """Return `SURVEY` with days of the year as dates, or as text in `date_format`."""
    dates = {
        column: pd.Timestamp("2020-12-31") + pd.to_timedelta(SURVEY[column], "D")
        for column in DATE_COLUMNS
    }
    return SURVEY.assign(
        **{
            column: values.dt.strftime(date_format) if date_format else values
            for column, values in dates.items()
        }
    )


def replace_cell(frame, column, value):
    """Return a copy of `frame` with `value` in `column` at index 3."""
    return frame.assign(**{column: frame[column].astype(object).where(frame.index != 3, value)})
