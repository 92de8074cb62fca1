"""The logistic occupancy model, fitted to a survey."""
