"""Checks a plan, with no code in common with the planners."""

from typing import NamedTuple

import numpy as np

from simulator.jit import Ints


class Overlap(NamedTuple):
    """Two buffers, by index, and the first time and address that both hold."""

    first: int
    second: int
    time: int
    address: int


def find_overlap(lower: Ints, upper: Ints, size: Ints, offsets: Ints) -> Overlap | None:
    """The earliest overlap, or None if no two buffers ever share a byte."""
    lower, upper, offsets = np.asarray(lower), np.asarray(upper), np.asarray(offsets)
    ends = offsets + size
    live = np.empty(0, np.int64)
    for new in np.argsort(lower, kind="stable").tolist():
        if size[new] == 0 or lower[new] == upper[new]:
            continue
        live = live[upper[live] > lower[new]]
        clashes = live[(offsets[live] < ends[new]) & (offsets[new] < ends[live])]
        if clashes.size:
            old = int(clashes[0])
            return Overlap(old, new, int(lower[new]), int(max(offsets[old], offsets[new])))
        live = np.append(live, new)
    return None
