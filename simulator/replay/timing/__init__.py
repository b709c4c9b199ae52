"""Simulates a Program's timing, and counts the bytes that it moves."""
