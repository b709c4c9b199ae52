"""Simulates a Program's timing, and counts the bytes that it moves."""

from simulator.replay.timing.run_queue import Span, Timing, time_program

__all__ = ["Span", "Timing", "time_program"]
