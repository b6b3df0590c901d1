"""Figures of operators, noise and results, as matplotlib objects."""
