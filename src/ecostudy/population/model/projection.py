"""Iterate a growth model forward in time, for simulation, forecasts and bootstrap tests."""

from collections.abc import Callable, Sequence

import numpy as np

from ecostudy.population.model.family import Growth
from ecostudy.typing import Array


def project_log_size(
    growth: Growth,
    initial_log_size: Array,
    covariates: Array,
    shocks: Array,
    lagged_log_sizes: Sequence[Array] = (),
    post_step: Callable[[int, Array], Array] | None = None,
) -> Array:
    """Iterate ln N[t+1] = ln N[t] + growth(ln N[t], covariates[t]) + shocks[t].

    Overwrites `shocks` with ln N after each step, and returns it. A trajectory that overflows is
    not finite.

    - `covariates`, `shocks`: axis 0 is time.
    - `lagged_log_sizes`: ln N in the years before `initial_log_size`, latest first. The lags shift
      at each step, and are appended to the covariates.
    - `post_step`: maps a step's index and its resulting ln N to the ln N at which the next step
      starts, for example after a harvest.
    """
    log_size = initial_log_size
    with np.errstate(all="ignore"):
        for step, (step_covariates, shock) in enumerate(zip(covariates, shocks, strict=True)):
            if lagged_log_sizes:
                step_covariates = np.array(np.broadcast_arrays(*step_covariates, *lagged_log_sizes))
                lagged_log_sizes = [log_size, *lagged_log_sizes[:-1]]
            shock += log_size + growth(log_size, step_covariates)
            if post_step:
                shock[...] = post_step(step, shock)
            log_size = shock
    return shocks
