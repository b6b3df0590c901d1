"""The noise model, its estimation, and variance stabilisation."""
