"""Estimation, diagnostics, predictions, derived parameters and goodness of fit."""
