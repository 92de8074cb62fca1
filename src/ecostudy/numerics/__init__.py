"""Numerical infrastructure for both subjects: random streams and batching."""
