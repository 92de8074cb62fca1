"""Calibration of every interval, test and Monte Carlo error by simulation: `make calibrate`.

A task is a function of `scale`, the multiplier of its number of simulated data sets, that returns a
list of `CalibrationResult`.
"""
