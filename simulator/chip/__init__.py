"""The hardware: what a chip is made of, how it is read from a file, and how data crosses it."""

from simulator.chip.chip import Chip
from simulator.chip.loading import chip_from_data, chip_yaml, load_chip, preset_names
from simulator.chip.logical import logical_network
from simulator.chip.network import Flow, Network
from simulator.chip.wiring import LinkKind

__all__ = [
    "Chip",
    "Flow",
    "LinkKind",
    "Network",
    "chip_from_data",
    "chip_yaml",
    "load_chip",
    "logical_network",
    "preset_names",
]
