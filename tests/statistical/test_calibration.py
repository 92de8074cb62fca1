"""`make calibrate` with a tenth of the data sets, which is enough to detect a gross error."""

import numpy as np
import pytest

from calibration import censuses, flexible, nonlinear, studies, surveys
from calibration.results import COVERAGE, REJECTION_RATE, summarise_mean, summarise_se_ratio

GROUPS = surveys, flexible, censuses, nonlinear, studies


@pytest.mark.parametrize("task", [task for group in GROUPS for task in group.TASKS])
def test_task_is_calibrated_at_reduced_scale(task):
    for result in task(0.1):
        # Allow three standard errors: among so many rows, some would exceed two at random.
        assert result._replace(mcse=1.5 * result.mcse).is_acceptable, result


def test_miscalibration_is_detected():
    rng = np.random.default_rng(0)
    assert not summarise_mean("", "", COVERAGE, rng.random((400, 2)) < [0.95, 0.8]).is_acceptable
    assert not summarise_mean("", "", REJECTION_RATE, rng.random(400) < 0.15).is_acceptable
    assert not summarise_se_ratio("", "", rng.normal(size=100), np.full(100, 0.5)).is_acceptable
    assert summarise_se_ratio("", "", rng.normal(size=100), np.ones(100)).is_acceptable
