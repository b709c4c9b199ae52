"""Learned policies: the `rl` searcher, which needs NumPy only, and training, which needs the `rl` extra."""
