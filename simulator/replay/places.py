"""Numbers the places between which data moves: the cores, then the shared buffers, and then the DRAMs."""

from simulator.chip import Chip
from simulator.chip.memories import Memory


def memories_in_order(chip: Chip) -> tuple[Memory, ...]:
    """Those at the places after the last core."""
    return chip.shared_buffers + chip.drams


def buffer_of(chip: Chip, core: int) -> int:
    return chip.cores + chip.home_buffer[core] - len(chip.drams)


def dram_of(chip: Chip, core: int) -> int:
    return chip.cores + len(chip.shared_buffers) + chip.home_dram[core]


def place_name(chip: Chip, place: int) -> str:
    return f"core {list(chip.position(place))}" if place < chip.cores else chip.shared_buffers[place - chip.cores].name
