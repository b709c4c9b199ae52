"""Trains policies."""
