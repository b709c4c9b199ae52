"""The evaluator's compiled loops. Nothing outside simulator.cost imports them, or indexes their arrays."""
