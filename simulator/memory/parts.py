"""Cuts a planning problem into parts that can be solved apart, with no loss."""

from collections.abc import Iterator

import numpy as np

from simulator.jit import Ints


def independent_parts(lower: Ints, upper: Ints, size: Ints, offsets: Ints) -> Iterator[Ints]:
    """Yields the buffers of each part, in order of birth, having set their `offsets` to the part's base.

    Stretches of time that no buffer joins are independent. A buffer that meets all the others of its stretch may as
    well lie below them: it gets its final offset here, and the rest may then fall apart further.
    """
    pending = [(np.argsort(lower, kind="stable"), 0)]
    while pending:
        buffers, base = pending.pop()
        gaps = np.flatnonzero(lower[buffers[1:]] >= np.maximum.accumulate(upper[buffers[:-1]]))
        for stretch in np.split(buffers, gaps + 1):
            births, deaths = lower[stretch], upper[stretch]
            meets_all = (births < deaths.min()) & (deaths > births[-1])
            offsets[stretch] = base
            bottom, others = stretch[meets_all], stretch[~meets_all]
            if not bottom.size:
                yield stretch
                continue
            tops = base + size[bottom].cumsum()
            offsets[bottom] = tops - size[bottom]
            if others.size:
                pending.append((others, int(tops[-1])))
