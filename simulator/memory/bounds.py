"""The lower bound on a plan's peak, the peak itself, and alignment."""

from typing import TypeVar

import numpy as np

from simulator.errors import StmapError
from simulator.jit import Ints

_Size = TypeVar("_Size", int, Ints)

# Sums of a few such numbers still fit the kernels' 64 bits.
LARGEST = 2**60


def live_bytes(lower: Ints, upper: Ints, size: Ints) -> int:
    """The most bytes that are live at one time. No plan peaks lower."""
    # The sort is stable and ends come first, as a buffer is no longer live at `upper`.
    events = np.argsort(np.concatenate((upper, lower)), kind="stable")
    return int(np.concatenate((np.negative(size), size))[events].cumsum().max(initial=0))


def peak_bytes(size: Ints, offsets: Ints) -> int:
    """The address just past the highest buffer."""
    return int(np.add(offsets, size).max(initial=0))


def round_up(size: _Size, alignment: int) -> _Size:
    return -(-size // alignment) * alignment


def check_alignment(alignment: int) -> None:
    if not 1 <= alignment <= LARGEST:
        raise StmapError(f"an alignment of {alignment:,} bytes is impossible; use 1 for none, or a size such as 64")
