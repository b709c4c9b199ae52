"""Greedy plans, which give each buffer in turn the lowest gap that holds it."""

import numpy as np

from simulator.jit import Ints, kernel


def first_fit(lower: Ints, upper: Ints, size: Ints) -> Ints:
    """Takes the buffers in order of their start, as a `Pool` would."""
    return _first_fit(np.argsort(lower, kind="stable"), lower, upper, size)


def largest_first(lower: Ints, upper: Ints, size: Ints) -> Ints:
    """Takes the buffers from the largest down, in quadratic time."""
    return _largest_first(np.argsort(-size, kind="stable"), lower, upper, size)


@kernel
def _first_fit(order: Ints, lower: Ints, upper: Ints, size: Ints) -> Ints:
    offsets = np.zeros_like(size)
    live = np.empty_like(size)  # the first `count` are the live buffers, by address
    count = 0
    for new in order:
        kept = address = 0
        slot = -1
        for position in range(count):
            old = live[position]
            if upper[old] <= lower[new]:
                continue
            if slot < 0:
                if offsets[old] - address >= size[new]:
                    slot = kept
                else:
                    address = offsets[old] + size[old]
            live[kept] = old
            kept += 1
        if slot < 0:
            slot = kept
        for position in range(kept, slot, -1):
            live[position] = live[position - 1]
        live[slot] = new
        offsets[new] = address
        count = kept + 1
    return offsets


@kernel
def _largest_first(order: Ints, lower: Ints, upper: Ints, size: Ints) -> Ints:
    """Sorts `order` by insertion as it goes, so that `order[:count]` lists the placed buffers by address."""
    offsets = np.zeros_like(size)
    for count, new in enumerate(order):
        for old in order[:count]:
            if offsets[old] >= offsets[new] + size[new]:
                break
            if lower[old] < upper[new] and lower[new] < upper[old]:
                offsets[new] = max(offsets[new], offsets[old] + size[old])
        slot = count
        while slot and offsets[order[slot - 1]] > offsets[new]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = new
    return offsets
