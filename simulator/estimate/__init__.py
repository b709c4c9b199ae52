"""Formulas that estimate the cost of thousands of splits or tilings at once. They rank; only `cost` evaluates."""
