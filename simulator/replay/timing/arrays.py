"""The flat forms in which a Program reaches the event loop.

A list of lists is a pair of arrays: the entries of list i are those from `starts[i]` up to `starts[i + 1]`.
"""

from typing import NamedTuple

from simulator.jit import Floats, Ints

NONE = -1


class Wires(NamedTuple):
    """The resources are the links, then DRAM, then each core's array and its lanes. A hop is an edge of a tree."""

    cycles_per_byte: Floats  # by link, and for DRAM
    latency: Floats
    dram: int
    resources: int
    hops: Ints  # [hop, (RESOURCE, CHILD, SIBLING)]
    stream_starts: Ints  # by bundle
    streams: Ints  # [stream, (ROOT, BYTES)]


RESOURCE, CHILD, SIBLING = range(3)
ROOT, BYTES = range(2)


class Activities(NamedTuple):
    """An activity is one tile's computing, or one transfer. It goes in equal slices, which are numbered throughout."""

    table: Ints  # [activity, (UNIT, BUNDLE, MACS, SCRIPT, WAITS, WINDOW, BURST)]
    cycles: Floats
    slice_starts: Ints
    slice_owners: Ints
    follower_starts: Ints  # those that start only once it has ended
    followers: Ints
    consumer_starts: Ints  # those that keep pace with its slices
    consumers: Ints
    source_starts: Ints  # those that it keeps pace with
    sources: Ints
    portions: Floats  # [source, 2]: the part of the source that it works through


UNIT, BUNDLE, MACS, SCRIPT, WAITS, WINDOW, BURST = range(7)


class Runs(NamedTuple):
    """A run plays a script, which is a range of activities. No script is played twice at once."""

    table: Ints  # [run, (PLAYS, NEEDS, PRELOAD, BACKGROUND)]
    follower_starts: Ints
    followers: Ints
    script_starts: Ints


PLAYS, NEEDS, PRELOAD, BACKGROUND = range(4)

# What a replay counts.
DRAM_BYTES, BYTE_HOPS, MACS_DONE = range(3)
