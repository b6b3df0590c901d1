"""The one pipeline: fit on excerpts, then apply the fit to blocks. An array in memory is one block."""
