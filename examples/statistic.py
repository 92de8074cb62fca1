"""A statistic for `ecostudy occupancy --statistic examples/statistic.py:forest_gain`."""

import pandas as pd

SITES = pd.DataFrame({"elev": 1000, "habitat": ["forest", "meadow"]})


def forest_gain(fit):
    """Return the difference in occupancy probability between forest and meadow, at 1,000 m."""
    forest, meadow = fit.predict(SITES)["probability"]
    return {"forest − meadow": forest - meadow}
