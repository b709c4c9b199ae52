"""Searches for mappings."""
