"""Fit an occupancy model to a user's survey."""
