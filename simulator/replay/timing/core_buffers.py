"""The bytes that a tile of a product moves to and from SRAM on a core with inner buffers, by trying every blocking."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import ceil
from typing import NamedTuple

from simulator.chip.parts import OPERANDS, CoreBuffer

# The passes of a tile form a matrix product. Each of its dimensions goes by the name of the operand that ignores it.
Sizes = Mapping[str, int]


class _Blocking(NamedTuple):
    block: Sizes
    stationary: str


def sram_visits(
    levels: Sequence[Sequence[CoreBuffer]],
    passes: Sizes,
    pass_bytes: Mapping[str, float],
    tile_bytes: Mapping[str, float],
) -> dict[str, int]:
    """For each operand, how often the tile's bytes of it cross the SRAM's port."""
    visits: dict[str, int] = {}
    outer_blocks, array_sums = dict.fromkeys(OPERANDS, 1), 1
    for buffers in levels:
        extents = {name: ceil(passes[name] / outer_blocks[name]) for name in OPERANDS}
        held = {name for buffer in buffers for name in buffer.holds}
        options = []
        for block, stationary in _blockings(buffers, extents, pass_bytes):
            single = block["input"] * block["weight"] == 1
            moves = {name: outer_blocks[name] * ceil(extents[name] / block[name]) for name in OPERANDS}
            if stationary != "output" or "output" in held or single:
                moves[stationary] = outer_blocks[stationary]
            moved = sum(tile_bytes[name] * moves[name] * (2 if name == "output" else name in held) for name in OPERANDS)
            options.append(((moved, -block["output"], -block["input"] * block["weight"]), block, stationary, moves))
        if not options:
            continue
        _, block, stationary, moves = min(options, key=lambda option: option[0])
        outer_blocks = {
            name: min(outer_blocks[name] * ceil(extents[name] / block[name]), passes[name]) for name in OPERANDS
        }
        if stationary == "output" and block["input"] * block["weight"] == 1:
            moves["output"] = array_sums
        else:
            array_sums = outer_blocks["output"]
        visits = {name: min(moves[name], passes[name]) for name in held} | visits
    return {"input": passes["input"], "weight": passes["weight"], "output": array_sums} | visits


def _blockings(buffers: Sequence[CoreBuffer], extents: Sizes, pass_bytes: Mapping[str, float]) -> Iterator[_Blocking]:
    choices = [
        sorted({min(2**power, extents[name]) for power in range(extents[name].bit_length() + 1)}) for name in OPERANDS
    ]
    for sizes in product(*choices):
        block = dict(zip(OPERANDS, sizes, strict=True))
        need = {name: pass_bytes[name] * (sizes[0] * sizes[1] * sizes[2] // block[name]) for name in OPERANDS}
        if all(sum(need[name] for name in buffer.holds) <= buffer.size for buffer in buffers):
            yield from (_Blocking(block, stationary) for stationary in OPERANDS)
