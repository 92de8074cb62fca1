"""Small surveys for the tests of reading and labelling."""

import numpy as np
import pandas as pd
import pytest

from ecostudy import fit_occupancy

SITE_COUNT = 40
Y = ["y1", "y2", "y3", "y4"]


def draw_wide(seed=0):
    """Draw a wide survey with the columns site, elev and y1 to y4."""
    rng = np.random.default_rng(seed)
    elev = rng.normal(size=SITE_COUNT).round(2)
    is_occupied = rng.random(SITE_COUNT) < 1 / (1 + np.exp(-0.3 - elev))
    detections = (rng.random((SITE_COUNT, 4)) < 0.5) & is_occupied[:, None]
    ids = [f"cam{index:02}" for index in range(SITE_COUNT)]
    return pd.DataFrame({"site": ids, "elev": elev}).join(pd.DataFrame(detections * 1, columns=Y))


def draw_long(seed=0):
    """Draw a long survey with the columns site, visit, elev and y, sorted by site."""
    frame = pd.wide_to_long(draw_wide(seed), "y", "site", "visit").reset_index()
    return frame.sort_values(["site", "visit"], ignore_index=True)


def fit_once(data, **options):
    return fit_occupancy(data, starts=1, **options)


def assert_same_fit(actual, expected):
    assert actual.site_count == expected.site_count
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-6)


def save_csv(directory, frame, name="survey.csv", **options):
    frame.to_csv(directory / name, **{"index": False} | options)
    return directory / name


@pytest.fixture(params=["DataFrame", "CSV"])
def as_input(request, tmp_path):
    """A function that returns a data frame unchanged, or writes it and returns the CSV's path."""

    def convert_table(frame, name="survey.csv"):
        return frame if request.param == "DataFrame" else save_csv(tmp_path, frame, name)

    return convert_table
