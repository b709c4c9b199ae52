"""Runs a Program against the clock, and counts what it moves."""

from simulator.replay.timing.clock import Span, Timing, time_program

__all__ = ["Span", "Timing", "time_program"]
