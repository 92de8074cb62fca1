"""Tests, diagnostics, derived parameters and forecasts of the chosen model."""
