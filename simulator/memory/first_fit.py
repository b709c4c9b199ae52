"""The plan that a first-fit pool would make, for all buffers at once."""

import numpy as np

from simulator.jit import Ints, kernel


def first_fit(lower: Ints, upper: Ints, size: Ints) -> Ints:
    """Walks the buffers in order of birth, and gives each the lowest gap that holds it."""
    offsets, live = np.zeros_like(size), np.empty_like(size)
    _walk(np.argsort(lower, kind="stable"), lower, upper, size, offsets, live)
    return offsets


@kernel
def _walk(by_birth: Ints, lower: Ints, upper: Ints, size: Ints, offsets: Ints, live: Ints) -> None:
    """`live[:count]` lists the live buffers by address, so free neighbours merge with no further work."""
    count = 0
    for new in by_birth:
        kept, slot, address = 0, -1, 0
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
