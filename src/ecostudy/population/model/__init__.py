"""Numerical kernels of the population models, which take and return arrays and do no I/O."""
