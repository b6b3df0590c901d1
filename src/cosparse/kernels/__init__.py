"""Compiled loops, one job a file. Kernels are serial, release the GIL and allocate nothing."""
