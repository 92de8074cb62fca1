"""The registry of built-in measures. To add one, write a module and merge its `MEASURES` here."""

from ecostudy.occupancy.study.measures import classification, coefficients, probabilities

MEASURES = {**coefficients.MEASURES, **classification.MEASURES, **probabilities.MEASURES}
