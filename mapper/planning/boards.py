"""Cuts a board into alike parts, each of which runs one mapping: on its share of the batch, or of the blocks."""

from collections.abc import Iterator
from itertools import count, product
from typing import Any, NamedTuple

from simulator import StmapError
from simulator.chip import Chip, chip_from_data
from simulator.chip.wiring import block_size
from simulator.schedule.nodes import Group, Leaf, Mapping, Node, Order

Position = tuple[int, int]


class BoardPart(NamedTuple):
    chip: Chip  # a machine of its own, with some of the board's chips
    corners: tuple[Position, ...]  # where on the board each such part lies


def board_parts(board: Chip) -> list[BoardPart]:
    """One of each size that has whole DRAMs, from the smallest to the whole board."""
    parts = []
    for level, grid in _shapes(board):
        width, height = _size(board, level, grid)
        corners = [(x, y) for y in range(0, board.height, height) for x in range(0, board.width, width)]
        if len(corners) > 1 and (chip := _part_chip(board, level, grid, corners)):
            parts.append(BoardPart(chip, tuple(corners)))
    return [*parts, BoardPart(board, ((0, 0),))]


def _size(board: Chip, level: int, grid: Position) -> Position:
    width, height = block_size(board.levels[:level])
    return width * grid[0], height * grid[1]


def _shapes(board: Chip) -> Iterator[tuple[int, Position]]:
    """For each number of DRAMs that a part can have, its last level and its squarest grid on that level."""
    first = next((number for number, level in enumerate(board.levels) if level.dram), len(board.levels)) + 1
    for number, level in list(enumerate(board.levels))[first:]:
        divisors = [[size for size in range(1, side + 1) if side % size == 0] for side in level.grid]
        by_size = {x * y: (x, y) for x, y in sorted(product(*divisors), key=sum, reverse=True)}
        yield from ((number, by_size[size]) for size in sorted(by_size) if size > 1 or number == first)


def _part_chip(board: Chip, level: int, grid: Position, corners: list[Position]) -> Chip | None:
    """It has the kinds of the first part, and lacks each core that any part lacks. None if that leaves no core."""
    data: dict[str, Any] = board.to_data()
    data["levels"] = [*data["levels"][:level], data["levels"][level] | {"grid": grid}]
    width, height = _size(board, level, grid)
    live = set(board.live_cores)
    inside = list(product(range(width), range(height)))
    absent = {
        (x, y) for (x, y), (left, top) in product(inside, corners) if board.core_at(left + x, top + y) not in live
    }
    data["levels"][-1].pop("empty", None)  # its positions are those of the whole level
    try:
        empty = chip_from_data(data | {"faults": {}, "kinds": {}}, board.name).empty
        dead = [(x, y) for x, y in absent if y * width + x not in empty]
        at = {name: [place for place in kind.at if place in inside] for name, kind in board.kinds.items()}
        kinds = {name: data["kinds"][name] | {"at": places} for name, places in at.items() if places}
        return chip_from_data(data | {"faults": {"cores": dead}, "kinds": kinds}, board.name)
    except StmapError:
        return None


def copied_to_board(mapping: Mapping, part: BoardPart, board: Chip, copies: int, stages: int) -> Mapping:
    """The board's mapping with so many copies of one that is bound to a part. Each further stage takes a part too."""
    assert mapping.binding is not None
    positions = [part.chip.position(core) for core in mapping.binding]
    binding = [board.core_at(left + x, top + y) for left, top in part.corners[: copies * stages] for x, y in positions]
    taken = set(binding)
    binding += [core for core in board.live_cores if core not in taken]
    offsets = range(0, len(positions) * stages * copies, len(positions) * stages)[1:]
    names = (name for number in count(1) if (name := f"copies{number}") not in mapping.root.child_with)
    segments = tuple(_copied(segment, offsets, names) if offsets else segment for segment in mapping.root.children)
    return Mapping(mapping.root.but(children=segments), tuple(binding))


def _copied(node: Node, offsets: range, names: Iterator[str]) -> Node:
    """With a further copy on the logical cores at each offset from its own."""
    if isinstance(node, Leaf) and node.copies == 1:
        cores = tuple(core + offset for offset in (0, *offsets) for core in node.cores)
        return node.but(cores=cores, copies=1 + len(offsets))
    group = node if isinstance(node, Group) and node.copies == 1 else Group(next(names), Order.SEQUENCE, (node,))
    return group.but(copy_cores=tuple(tuple(core + offset for core in group.first_copy_cores) for offset in offsets))
