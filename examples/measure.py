"""A performance measure as a plug-in."""

import numpy as np

from ecostudy import Measure


def _brier_score(outcome):
    return np.mean((outcome.occupancy - outcome.occupied) ** 2)


brier = Measure(_brier_score, label="Brier score", better="lower")
