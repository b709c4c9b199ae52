"""What a plan needs at least, and what it takes."""

import numpy as np

from simulator.jit import Ints


def live_bytes(lower: Ints, upper: Ints, size: Ints) -> int:
    """The most bytes that are live at one time. No plan peaks lower."""
    # The sort is stable and deaths come first, as a buffer is no longer live at `upper`.
    events = np.argsort(np.concatenate((upper, lower)), kind="stable")
    return int(np.concatenate((np.negative(size), size))[events].cumsum().max(initial=0))


def peak_bytes(size: Ints, offsets: Ints) -> int:
    """The address just past the highest buffer."""
    return int(np.add(offsets, size).max(initial=0))
