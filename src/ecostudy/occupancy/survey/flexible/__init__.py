"""Spline and boosted-tree models of a survey, and their comparison with the logistic model."""
