"""Dynamic programmes and heuristics that propose decisions. Only the simulator says what they cost."""
