"""Occupancy: the model, the analysis of a survey, and the simulation study."""
