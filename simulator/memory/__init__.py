"""Gives buffers addresses: one at a time from a pool, or all at once from their lifetimes."""

from simulator.memory.bounds import live_bytes, peak_bytes
from simulator.memory.check import Overlap, find_overlap
from simulator.memory.planner import Strategy, plan

__all__ = ["Overlap", "Strategy", "find_overlap", "live_bytes", "peak_bytes", "plan"]
