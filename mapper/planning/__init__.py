"""Formulas and dynamic programmes that propose good decisions. Only the simulator says what they cost."""
