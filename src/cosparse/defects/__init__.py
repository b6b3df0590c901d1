"""Faults of a detector that are not noise: outliers and stripes."""
