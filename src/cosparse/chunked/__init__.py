"""Denoising block by block. Only `lazy` imports Dask."""
