"""The checks of a chip that span several of its sections."""

from collections.abc import Iterable, Sequence
from math import prod

from simulator.chip.dead_links import check_dead_links
from simulator.chip.description import Description
from simulator.chip.fields import FieldError
from simulator.chip.parts import Core, Dram, Level, SharedBuffer
from simulator.chip.wiring import block_size, wire_levels
from simulator.errors import StmapError

MAX_CORES = 8192
MAX_LEVELS = 16


def check_chip(chip: Description) -> None:
    _check_size(chip)
    _check_memories(chip)
    _check_in_grid(chip, chip.faults.cores, "faults", "cores")
    _check_in_grid(chip, (end for link in chip.faults.links for end in link), "faults", "links")
    _check_buffers(chip, chip.core, "core")
    _check_levels(chip)
    _check_kinds(chip)
    _check_dead_cores(chip)
    if chip.faults.links:
        check_dead_links(wire_levels(chip.levels), chip.dead_links, chip.width)


def _check_size(chip: Description) -> None:
    if not chip.levels:
        raise FieldError("is empty; give at least the grid of cores", "levels")
    if len(chip.levels) > MAX_LEVELS:
        raise FieldError(f"{len(chip.levels)} levels are over the limit of {MAX_LEVELS}; merge some", "levels")
    if chip.cores > MAX_CORES:
        largest = max(range(len(chip.levels)), key=lambda i: prod(chip.levels[i].grid))
        problem = f"{chip.width:,}×{chip.height:,} cores are over the limit of {MAX_CORES:,}; use a smaller grid"
        raise FieldError(problem, "levels", largest, "grid")


def _check_memories(chip: Description) -> None:
    levels = chip.levels
    with_dram, with_sram = ([n for n, level in enumerate(levels) if getattr(level, one)] for one in ("dram", "sram"))
    for field, numbers in (("dram", with_dram), ("sram", with_sram)):
        if len(numbers) > 1:
            raise FieldError(f"levels.{numbers[0]} has {field} too; give it on one level", "levels", numbers[1], field)
        for number in numbers:
            ports = _port_positions(getattr(levels[number], field))
            _check_inside(ports, levels[: number + 1], "levels", number, field, "ports")
    if not with_dram:
        _check_in_grid(chip, _port_positions(chip.dram), "dram", "ports")
    elif with_sram > with_dram:
        problem = f"a shared buffer would span several DRAMs; give it on levels.{with_dram[0]} or one before"
        raise FieldError(problem, "levels", with_sram[0], "sram")


def _port_positions(memory: Dram | SharedBuffer) -> list[tuple[int, int]]:
    return [port for port in memory.ports if not isinstance(port, str)]


def _check_buffers(chip: Description, core: Core, *path: str) -> None:
    types = {"input": chip.precision.activation, "weight": chip.precision.weight, "output": chip.precision.accumulator}
    for number, buffer in enumerate(core.buffers):
        need = min(sum(types[name].nbytes(step[name]) for name in buffer.holds) for step in core.array_steps())
        if buffer.size < need:
            problem = f"buffer {buffer.name!r} has {buffer.size:,} bytes, and one step of the array needs {need:,}"
            raise FieldError(f"{problem}; make it that large, or remove it", *path, "buffers", number, "size")


def _check_levels(chip: Description) -> None:
    if chip.levels[0].links_at:
        remedy = "give it on the level that joins chips, as in levels.1.links_at"
        raise FieldError(f"the first level joins single positions; {remedy}", "levels", 0, "links_at")
    for number, level in enumerate(chip.levels):
        _check_inside(level.links_at, chip.levels[:number], "levels", number, "links_at")
        if empty := level.empty:
            stated = [*empty.at, *((x, 0) for x in empty.columns), *((0, y) for y in empty.rows)]
            _check_inside(stated, chip.levels[: number + 1], "levels", number, "empty")
    if len(chip.empty) == chip.cores:
        last = max(number for number, level in enumerate(chip.levels) if level.empty)
        raise FieldError("every position is empty; leave at least one core", "levels", last, "empty")


def _check_kinds(chip: Description) -> None:
    owners: dict[tuple[int, int], str] = {}
    for name, kind in chip.kinds.items():
        path = "kinds", name, "at"
        if not kind.at:
            raise FieldError("names no position; give some, as in [[0, 0], [1, 0]], or remove the kind", *path)
        _check_in_grid(chip, kind.at, *path)
        _check_has_cores(chip, kind.at, *path)
        for at in kind.at:
            if (owner := owners.setdefault(at, name)) != name:
                raise FieldError(f"{list(at)} is of the kind {owner!r} too; list it in one of the two", *path)
        _check_buffers(chip, kind, "kinds", name)


def _check_dead_cores(chip: Description) -> None:
    _check_has_cores(chip, chip.faults.cores, "faults", "cores")
    if (dead := len(chip.faults.cores)) == chip.cores - len(chip.empty):
        raise FieldError(f"all {dead} cores are dead; leave at least one alive", "faults", "cores")


def _check_has_cores(chip: Description, positions: Iterable[tuple[int, int]], *path: str) -> None:
    for at in positions:
        if chip.core_at(*at) in chip.empty:
            raise FieldError(f"{list(at)} is an empty position; name a core", *path)


def _check_in_grid(chip: Description, positions: Iterable[tuple[int, int]], *path: str) -> None:
    try:
        for at in positions:
            chip.core_at(*at)
    except StmapError as error:
        raise FieldError(str(error), *path) from None


def _check_inside(positions: Iterable[tuple[int, int]], levels: Sequence[Level], *path: str | int) -> None:
    """Refuses a position outside one block of the last of these levels."""
    width, height = block_size(levels)
    for x, y in positions:
        if x >= width or y >= height:
            problem = f"[{x}, {y}] is outside the {width}×{height} block of the level {levels[-1].name!r}"
            raise FieldError(f"{problem}; choose from [0, 0] to [{width - 1}, {height - 1}]", *path)
