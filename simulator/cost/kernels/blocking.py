"""Picks the blocking of a product for a core's inner buffers, and counts the bytes that cross each level of them.

A tile is seen as a matrix product, in passes of the array: inputs are M × K, weights K × N and outputs M × N.
At each level a block of passes fits the buffers, and one operand is stationary while the blocks run along the
dimension that it ignores. The level nearest the SRAM is chosen first, to move the fewest bytes.
"""

from typing import NamedTuple

from simulator.jit import Ints, Records, helper, record_type

# An operand ignores the dimension with the same number.
INPUT, WEIGHT, OUTPUT = range(3)
N, M, K = range(3)
SRAM = -1

Triple = tuple[float, float, float]


class InnerBuffer(NamedTuple):
    level: int  # 0 is next to the SRAM; the buffers of one level hold different operands
    holds: int  # a bit for each operand
    size: float
    read_pj: float  # for each byte
    write_pj: float


class BufferTraffic(NamedTuple):
    operand_reads: float  # bytes, from SRAM
    sum_visits: float  # how many times each partial sum leaves for SRAM, the last included
    energy_pj: float  # of the buffers


INNER_BUFFER = record_type(InnerBuffer)


@helper
def _fits(buffers: Records, level: int, pass_bytes: Triple, n: int, m: int, k: int) -> bool:
    fits = True
    for buffer in buffers:
        need = (buffer.holds >> INPUT & 1) * pass_bytes[INPUT] * m * k
        need += (buffer.holds >> WEIGHT & 1) * pass_bytes[WEIGHT] * k * n
        need += (buffer.holds >> OUTPUT & 1) * pass_bytes[OUTPUT] * m * n
        fits &= buffer.level != level or need <= buffer.size
    return fits


@helper
def _next_size(size: int, extent: int) -> int:
    """Blocks are powers of two, or the whole extent. After that comes 0."""
    return 0 if size == extent else min(2 * size, extent)


@helper
def _best_block(
    buffers: Records, level: int, held: int, pass_bytes: Triple, once_bytes: Triple, extents: Ints
) -> tuple[int, int, int, int]:
    """The block's n, m and k, and the stationary operand. Of equals, the longest along K and then the largest wins.

    `once_bytes` is what it takes to move each operand once for every block of the level above.
    """
    best, least = (1, 1, 1, OUTPUT), (1e300, 0, 0)
    n = 1
    while n and _fits(buffers, level, pass_bytes, n, 1, 1):
        m, k = 1, extents[K]
        while m and _fits(buffers, level, pass_bytes, n, m, 1):
            while not _fits(buffers, level, pass_bytes, n, m, k):
                k = k // 2 if k & (k - 1) == 0 else _power_below(k)
            blocks = -(-extents[N] // n), -(-extents[M] // m), -(-extents[K] // k)
            for stationary in range(3):
                moved = 0.0
                for operand in (INPUT, WEIGHT):
                    moved += (
                        (held >> operand & 1) * once_bytes[operand] * (1 if operand == stationary else blocks[operand])
                    )
                # Without a buffer, only the sums of a single pass can stay, in the array.
                sums_stay = stationary == OUTPUT and (held >> OUTPUT & 1 or n * m == 1)
                moved += 2 * once_bytes[OUTPUT] * (1 if sums_stay else blocks[K])
                if (moved, -k, -n * m) < least:
                    best, least = (n, m, k, stationary), (moved, -k, -n * m)
            m = _next_size(m, extents[M])
        n = _next_size(n, extents[N])
    return best


@helper
def _power_below(value: int) -> int:
    power = 1
    while 2 * power < value:
        power *= 2
    return power


@helper
def buffer_traffic(buffers: Records, pass_bytes: Triple, tensor_bytes: Triple, state: Ints) -> BufferTraffic:
    """`tensor_bytes` is what moving each operand once takes, and `pass_bytes` what one pass needs of it.

    The first two rows of `state` have the passes and the tiles along each dimension, and two more are scratch.
    """
    passes, blocks, extents, holders = state[0], state[1], state[2], state[3]
    holders[:3] = SRAM
    operand_reads = energy = 0.0
    sum_visits = array_visits = float(blocks[K])
    for level in range(len(buffers)):
        held = 0
        for buffer in buffers:
            held |= buffer.holds * (buffer.level == level)
        if not held or not _fits(buffers, level, pass_bytes, 1, 1, 1):  # a level that one pass overfills is bypassed
            continue
        for dimension in range(3):
            extents[dimension] = -(-passes[dimension] // blocks[dimension])
        once = tensor_bytes[0] * blocks[0], tensor_bytes[1] * blocks[1], tensor_bytes[2] * blocks[2]
        block = _best_block(buffers, level, held, pass_bytes, once, extents)
        stationary = block[3]
        for operand in range(3):
            finer = min(blocks[operand] * -(-extents[operand] // block[operand]), passes[operand])
            moves = float(blocks[operand] if operand == stationary else finer)
            blocks[operand] = finer
            if not held >> operand & 1:
                continue
            outer = holders[operand]
            for number, buffer in enumerate(buffers):
                if buffer.level == level and buffer.holds >> operand & 1:
                    holders[operand] = number
            if operand == OUTPUT:
                moves = array_visits if operand == stationary and block[N] * block[M] == 1 else moves
                sum_visits = moves if outer == SRAM else sum_visits
                energy += _crossing_pj(buffers, holders[operand], outer, moves * tensor_bytes[operand])
                energy += _crossing_pj(buffers, outer, holders[operand], (moves - 1) * tensor_bytes[operand])
            else:
                operand_reads += moves * tensor_bytes[operand] * (outer == SRAM)
                energy += _crossing_pj(buffers, outer, holders[operand], moves * tensor_bytes[operand])
        if stationary != OUTPUT or block[N] * block[M] > 1:
            array_visits = float(blocks[K])
    for operand in (INPUT, WEIGHT):
        operand_reads += passes[operand] * tensor_bytes[operand] * (holders[operand] == SRAM)
        energy += _crossing_pj(buffers, holders[operand], SRAM, passes[operand] * tensor_bytes[operand])
    energy += _crossing_pj(buffers, SRAM, holders[OUTPUT], array_visits * tensor_bytes[OUTPUT])
    energy += _crossing_pj(buffers, holders[OUTPUT], SRAM, (array_visits - 1) * tensor_bytes[OUTPUT])
    return BufferTraffic(operand_reads, array_visits if holders[OUTPUT] == SRAM else sum_visits, energy)


@helper
def _crossing_pj(buffers: Records, source: int, destination: int, size: float) -> float:
    """An end that is no buffer, such as the SRAM or the array, adds nothing."""
    read = 0.0 if source == SRAM else buffers[source].read_pj
    return float(size * (read + (0.0 if destination == SRAM else buffers[destination].write_pj)))
