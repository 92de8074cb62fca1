"""Penalty tuning by cross-validation, and model selection by AICc."""
