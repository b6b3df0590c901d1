"""Linear inverse problems: one solver, and a file for each forward model."""
