"""A generating model as a plug-in: occupancy peaks at one elevation, and wind lowers detection."""

import numpy as np
from scipy.special import expit


def optimum(site_design, visit_design):
    """Return the occupancy and detection probabilities. Column 0 of each design is 1."""
    elevation, wind = site_design[:, 1], visit_design[:, :, 1]
    return expit(1.5 - 2 * (elevation - 0.5) ** 2), expit(0.5 - np.maximum(wind, 0))
