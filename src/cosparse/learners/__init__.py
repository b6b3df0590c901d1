"""Estimators that learn an analysis operator from samples, one a file."""
