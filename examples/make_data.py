"""Write the example files with ecostudy's own simulators. They describe no real population."""

from pathlib import Path

import numpy as np
import pandas as pd

from ecostudy.numerics.random_streams import create_rng
from ecostudy.occupancy.model.simulate import expit
from ecostudy.population.model.simulate import (
    Dynamics,
    SimulationShape,
    build_ricker_feedback,
    simulate_series,
)


def simulate_census():
    """Simulate Ricker growth with capacity 500 and a negative snow effect; one count is missing."""
    shape = SimulationShape(
        step_count=39, horizon=1, test_draw_count=1, has_observation_error=False
    )
    dynamics = Dynamics(*np.array([[200, 0.5, -0.001, 0, -0.1, 0, 0.08, 0, 0]]).T)
    normals = create_rng(1, 0).standard_normal((1, sum(shape.normal_counts)))
    series = simulate_series(shape, dynamics, build_ricker_feedback(dynamics), normals)
    counts = np.exp(series.log_count[0]).round()
    counts[17] = np.nan
    snow = (120 + 40 * series.covariates[0, 0]).round()
    return pd.DataFrame({"year": range(1981, 2021), "N": counts, "snow": snow})


def draw_detections(rng, occupancy, detection):
    """Draw detections of shape (sites, visits). NaN in `detection` marks a missing visit."""
    occupied = rng.random(len(occupancy)) < occupancy
    detected = (rng.random(detection.shape) < detection) & occupied[:, None]
    return np.where(np.isnan(detection), np.nan, detected)


def build_wide_frame(columns, **visit_arrays):
    """Return `columns` with a numbered column for each visit of each (sites, visits) array."""
    for stem, values in visit_arrays.items():
        columns |= {f"{stem}{visit}": column for visit, column in enumerate(values.T, start=1)}
    return pd.DataFrame(columns)


def simulate_survey(site_count=200, visit_count=3):
    """Occupancy rises with elevation and in forest; detection rises through the season."""
    rng = create_rng(1, 1)
    elev = rng.uniform(200, 2200, site_count).round()
    habitat = rng.choice(["forest", "meadow", "scrub"], site_count)
    date = np.sort(rng.uniform(100, 190, (site_count, visit_count)).round())
    date[:, 1:][rng.random((site_count, visit_count - 1)) < 0.08] = np.nan
    occupancy = expit(-2 + 0.0015 * elev + 1.2 * (habitat == "forest"))
    observed = draw_detections(rng, occupancy, expit(-3.5 + 0.025 * date))
    columns = {
        "site": [f"{n:03}" for n in range(1, site_count + 1)],
        "elev": elev,
        "habitat": habitat,
    }
    return build_wide_frame(columns, y=observed, date=date)


def simulate_optimum(site_count=400, visit_count=3):
    """Occupancy peaks at 1,200 m and jumps at 40% forest; detection peaks in mid-season."""
    rng = create_rng(1, 2)
    elev, forest = rng.uniform([200, 0], [2200, 100], (site_count, 2)).round().T
    date = np.sort(rng.uniform(100, 190, (site_count, visit_count)).round())
    occupancy = expit(0.3 - ((elev - 1200) / 500) ** 2 + 1.8 * (forest > 40))
    observed = draw_detections(rng, occupancy, expit(1 - ((date - 140) / 30) ** 2))
    return build_wide_frame({"elev": elev, "forest": forest}, y=observed, date=date)


def write_examples(directory):
    simulators = {"census": simulate_census, "survey": simulate_survey, "optimum": simulate_optimum}
    for name, simulate_table in simulators.items():
        path = directory / f"simulated_{name}.csv"
        simulate_table().to_csv(path, index=False, float_format="%g", na_rep="NA")


if __name__ == "__main__":
    write_examples(Path(__file__).parent)
