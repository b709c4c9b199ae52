"""Runs a grid of searches, on local processes or on a Dask cluster."""
