"""A greedy plan for problems that are too crowded to search for long."""

import numpy as np

from simulator.jit import Ints, kernel


def largest_first(lower: Ints, upper: Ints, size: Ints) -> Ints:
    """Gives each buffer, from the largest down, the lowest gap that is free all its life. Takes quadratic time."""
    offsets = np.zeros_like(size)
    _walk(np.argsort(-size, kind="stable"), lower, upper, size, offsets)
    return offsets


@kernel
def _walk(order: Ints, lower: Ints, upper: Ints, size: Ints, offsets: Ints) -> None:
    """An insertion sort: `order[:count]` lists the placed buffers by address."""
    for count in range(len(order)):
        new, address = order[count], 0
        for position in range(count):
            old = order[position]
            if offsets[old] >= address + size[new]:
                break
            if lower[old] < upper[new] and lower[new] < upper[old] and offsets[old] + size[old] > address:
                address = offsets[old] + size[old]
        slot = count
        while slot and offsets[order[slot - 1]] > address:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot], offsets[new] = new, address
