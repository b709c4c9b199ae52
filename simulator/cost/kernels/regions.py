"""The tiles of a piece, and the region of a tensor that each one touches.

A region is found by interval arithmetic. An access's index expressions are compiled into a program for a stack of
intervals, whose rows are (instruction, a, b, scale). PUSH starts an expression at the constant a. Each ADD adds a
scaled term to it: loop a, any value from a to b, or the expression on top divided by a, modulo a, or clamped to [a, b].
AXIS pops the range of axis a, whose stride is b. GUARD pops a value, which must lie in [a, b] for anything to be read.
"""

from simulator.cost.kernels.arrays import Access
from simulator.jit import Ints, helper
from simulator.tensor import packed_bytes

PUSH, ADD_LOOP, ADD_ANY, ADD_DIV, ADD_MOD, ADD_CLAMP, AXIS, GUARD = range(8)
FIRST, LAST, STRIDE = range(3)

bytes_of = helper(packed_bytes)


@helper
def aligned(size: int, alignment: int) -> int:
    return (size + alignment - 1) // alignment * alignment


@helper
def cover(program: Ints, box: Ints, stack: Ints, region: Ints) -> bool:
    """Fills `region` with what `box` touches; False if that is nothing."""
    top = -1
    for row in range(program.shape[0]):
        instruction, a, b, scale = program[row, 0], program[row, 1], program[row, 2], program[row, 3]
        if instruction == PUSH:
            top += 1
            stack[top, 0] = stack[top, 1] = a
            continue
        if instruction == ADD_LOOP:
            low, high = box[a, 0], box[a, 1] - 1
        elif instruction == ADD_ANY:
            low, high = a, b
        else:
            low, high = stack[top, 0], stack[top, 1]
            top -= 1
            if instruction == AXIS:
                region[a, FIRST], region[a, LAST], region[a, STRIDE] = low, high, b
                continue
            if instruction == GUARD:
                if high < a or low > b:
                    return False
                continue
            if instruction == ADD_DIV:
                low, high = low // a, high // a
            elif instruction == ADD_CLAMP:
                low, high = min(max(low, a), b), min(max(high, a), b)
            elif low // a == high // a:
                low, high = low % a, high % a
            else:
                low, high = 0, a - 1
        stack[top, 0] += scale * (low if scale > 0 else high)
        stack[top, 1] += scale * (high if scale > 0 else low)
    return True


@helper
def points_between(region: Ints, axis: int, start: int, stop: int) -> int:
    """How many of the region's positions along an axis lie in [start, stop)."""
    first, stride = region[axis, FIRST], region[axis, STRIDE]
    low, high = max(first, start), min(region[axis, LAST], stop - 1)
    if high < low or stride == 1:
        return int(max(high - low + 1, 0))
    return int((high - first) // stride - (low - first + stride - 1) // stride + 1)


@helper
def region_bytes(region: Ints, axes: int, bits: float) -> int:
    """Each sample starts on a byte of its own."""
    elements = 1
    for axis in range(1, axes):
        elements *= points_between(region, axis, region[axis, FIRST], region[axis, LAST] + 1)
    return int(region[0, LAST] - region[0, FIRST] + 1) * bytes_of(elements, bits)


@helper
def is_empty(box: Ints) -> bool:
    empty = False
    for loop in range(box.shape[0]):
        empty |= box[loop, 0] >= box[loop, 1]
    return empty


@helper
def count_fetches(access: Access, tiles: Ints, box: Ints, counts: Ints) -> tuple[int, int]:
    """How many different tiles of a tensor a piece goes through, and how often it fetches each.

    A tile is fetched again whenever it changes, so only the tile loops down to the innermost that moves it count.
    `counts` gets their trip counts, and 1 for the others.
    """
    distinct = repeats = 1
    moves = False
    for level in range(tiles.shape[0] - 1, -1, -1):
        loop = tiles[level, 0]
        count = min(tiles[level, 1], box[loop, 1] - box[loop, 0]) if access.tiled_by >> loop & 1 else 1
        if access.loops >> loop & 1:
            moves |= count > 1
            distinct *= count
        elif moves:
            repeats *= count
        else:
            count = 1
        counts[level] = count
    return distinct, repeats


@helper
def select_tile(access: Access, tiles: Ints, counts: Ints, box: Ints, number: int, tile: Ints) -> None:
    """Narrows `tile`, which starts as a copy of `box`, to one of the distinct tiles."""
    for level in range(tiles.shape[0] - 1, -1, -1):
        loop, count = tiles[level, 0], counts[level]
        if count > 1 and access.loops >> loop & 1:
            start, extent, part = box[loop, 0], box[loop, 1] - box[loop, 0], number % count
            tile[loop, 0], tile[loop, 1] = start + extent * part // count, start + extent * (part + 1) // count
            number //= count


@helper
def count_tile_classes(access: Access, tiles: Ints, counts: Ints) -> int:
    """The distinct tiles fall into classes with regions of one size. Along a linear loop, tiles are short or long."""
    classes = 1
    for level in range(tiles.shape[0]):
        loop, count = tiles[level, 0], counts[level]
        if access.loops >> loop & 1:
            classes *= min(count, 2) if access.linear >> loop & 1 else count
    return classes


@helper
def select_tile_class(access: Access, tiles: Ints, counts: Ints, box: Ints, number: int, tile: Ints) -> int:
    """Narrows `tile` as `select_tile` does, but to stand for a class. Returns how many tiles that has, perhaps none."""
    members = 1
    for level in range(tiles.shape[0] - 1, -1, -1):
        loop, count = tiles[level, 0], counts[level]
        if count <= 1 or not access.loops >> loop & 1:
            continue
        start, extent = box[loop, 0], box[loop, 1] - box[loop, 0]
        if access.linear >> loop & 1:
            is_long = number % 2
            tile[loop, 0], tile[loop, 1] = start, start + extent // count + is_long
            members *= extent % count if is_long else count - extent % count
            number //= 2
        else:
            part = number % count
            tile[loop, 0], tile[loop, 1] = start + extent * part // count, start + extent * (part + 1) // count
            number //= count
    return members


@helper
def copy_box(source: Ints, first_sample: int, box: Ints) -> None:
    for loop in range(source.shape[0]):
        box[loop, 0], box[loop, 1] = source[loop, 0], source[loop, 1]
    box[0, 0] += first_sample
    box[0, 1] += first_sample
