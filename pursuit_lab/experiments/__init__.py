"""Experiments: evaluations, training sweeps, comparisons and the calibration."""
