"""Runs a search from start to end: `optimize`, its workers and its checkpoints."""
