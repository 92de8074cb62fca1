"""Numerical kernels of the occupancy model, which take and return arrays and do no I/O."""
