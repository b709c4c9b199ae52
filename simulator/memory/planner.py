"""Gives every buffer an address before anything runs."""

from typing import Literal, get_args

import numpy as np

from simulator.errors import StmapError, suggest
from simulator.jit import Ints
from simulator.memory.first_fit import first_fit

Strategy = Literal["first-fit", "best"]


def plan(
    lower: Ints,
    upper: Ints,
    size: Ints,
    *,
    strategy: Strategy = "first-fit",
    alignment: int = 1,
    capacity: int | None = None,
    seconds: float | None = None,
    effort: int | None = None,
) -> Ints:
    """An offset for each buffer, which is live from `lower` up to but not including `upper`."""
    if strategy not in get_args(Strategy):
        raise StmapError(f"unknown strategy {strategy!r}; {suggest(strategy, get_args(Strategy))}")
    lower, upper, size = (np.asarray(column, np.int64) for column in (lower, upper, size))
    offsets = np.zeros_like(size)
    real = np.flatnonzero((size > 0) & (lower < upper))
    offsets[real] = first_fit(lower[real], upper[real], -(-size[real] // alignment) * alignment)
    return offsets
