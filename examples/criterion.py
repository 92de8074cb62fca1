"""A model selection criterion as a plug-in."""

import numpy as np


def hannan_quinn(empirical_risk, parameters, observations):
    """Return the Hannan–Quinn criterion for each entry of the arrays; the lowest is selected."""
    return observations * np.log(empirical_risk) + 2 * parameters * np.log(np.log(observations))
