"""Candidate models of a census, their fits and their ranking."""
