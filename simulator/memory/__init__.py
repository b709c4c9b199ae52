"""Gives buffers addresses: one at a time from a pool, or all at once from their lifetimes."""

from simulator.memory.allocate import Allocation, allocate_file
from simulator.memory.arena import Arena
from simulator.memory.bounds import live_bytes, peak_bytes
from simulator.memory.check import Overlap, find_overlap
from simulator.memory.planner import Strategy, plan
from simulator.memory.pool import Pool

__all__ = [
    "Allocation",
    "Arena",
    "Overlap",
    "Pool",
    "Strategy",
    "allocate_file",
    "find_overlap",
    "live_bytes",
    "peak_bytes",
    "plan",
]
