"""Lowers a mapping to one program per core, and runs it."""
