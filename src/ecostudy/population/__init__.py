"""Populations: the models, the analysis of a census, the simulation study and the ibex."""
