"""Ranking and averaging of several logistic models."""
