"""The core model's blocking, against running every blocking pass by pass."""

from collections import Counter
from itertools import permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Context, load_chip
from simulator.context import cost_model
from simulator.cost.kernels import core_model
from tests.cost.cases import DATA, dense_chain

LOOPS = {"input": "nc", "weight": "ck", "output": "nk"}
UNROLLED = {"n": 1, "c": 2, "k": 3}
PASS_BYTES = {"input": 2, "weight": 6, "output": 12}
READ_PJ, WRITE_PJ = 0.25, 0.5


def walk(passes, block, order):
    """Each pass of the array, with the block that it is in. Within a block the summed loop is innermost."""
    for starts in product(*(range(0, passes[loop], block[loop]) for loop in order)):
        spans = {loop: range(at, min(at + block[loop], passes[loop])) for loop, at in zip(order, starts, strict=True)}
        for n, k, c in product(spans["n"], spans["k"], spans["c"]):
            yield {"n": range(n, n + 1), "k": range(k, k + 1), "c": range(c, c + 1)}, spans


def sram_bytes(passes, block, order, held):
    """A buffer holds one block of an operand. The array holds the sums of one pass, and no input or weight."""
    moved, present, begun = Counter(), {}, set()
    for own, spans in walk(passes, block, order):
        for operand, loops in LOOPS.items():
            needed = set(product(*((spans if operand in held else own)[loop] for loop in loops)))
            if present.get(operand) == needed and (operand in held or operand == "output"):
                continue
            present[operand] = needed
            moved[operand] += len(needed)
            if operand == "output":  # these will be written, and those that were begun before are read first
                moved[operand] += len(needed & begun)
                begun |= needed
    return sum(count * PASS_BYTES[operand] for operand, count in moved.items())


def least_sram_bytes(passes, buffers):
    held = {operand for holds, _ in buffers for operand in holds}
    sizes = [{min(2**power, count) for power in range(4)} for count in passes.values()]
    found = []
    for block in (dict(zip(passes, chosen, strict=True)) for chosen in product(*sizes)):
        need = {operand: PASS_BYTES[operand] * block[a] * block[b] for operand, (a, b) in LOOPS.items()}
        if all(sum(need[operand] for operand in holds) <= size for holds, size in buffers):
            found += [sram_bytes(passes, block, order, held) for order in permutations(passes)]
    return min(found)


def core_loads(passes, buffers):
    changes = {
        "core.array": [{"size": UNROLLED[loop], "over": [loop]} for loop in "ck"],
        "core.buffers": [
            {"name": "b", "holds": holds, "size": size, "read": f"{READ_PJ} pJ/B", "write": f"{WRITE_PJ} pJ/B"}
            for holds, size in buffers
        ],
    }
    graph = dense_chain(*(passes[loop] * UNROLLED[loop] for loop in "ck"))
    ctx = Context(graph, load_chip(DATA / "pair.yaml", changes), passes["n"])
    ctx.unroll("a", "c", "k")
    return cost_model(ctx).evaluate(ctx.mapping).breakdown("a").computing


def modelled_sram_bytes(passes, buffers):
    """As if the finished outputs were as wide as sums."""
    loads = core_loads(passes, buffers)
    narrowing = passes["n"] * passes["k"] * (PASS_BYTES["output"] - UNROLLED["k"])
    return loads[core_model.SRAM_READS] + loads[core_model.SRAM_WRITES] + narrowing


@st.composite
def one_level(draw):
    """Each operand is in one of three buffers, or in none."""
    places = {operand: draw(st.integers(0, 3)) for operand in LOOPS}
    groups = filter(None, ([operand for operand in LOOPS if places[operand] == place] for place in range(3)))
    return [(holds, sum(map(PASS_BYTES.get, holds)) * draw(st.integers(2, 16)) // 2) for holds in groups]


@settings(max_examples=80)
@given(st.fixed_dictionaries(dict.fromkeys("nck", st.integers(1, 6))), one_level())
def test_no_blocking_moves_fewer_bytes_and_one_moves_as_few(passes, buffers):
    assert modelled_sram_bytes(passes, buffers) == pytest.approx(least_sram_bytes(passes, buffers))


def test_a_second_level_spares_the_first_and_not_the_sram():
    passes, outer, inner = {"n": 4, "c": 4, "k": 1}, (["weight"], 24), (["weight"], 24)
    one, two = core_loads(passes, [outer]), core_loads(passes, [outer, inner])
    assert one[core_model.SRAM_READS] == two[core_model.SRAM_READS] == 4 * 4 * 2 + 24
    # The 24 bytes of weights are written once to each level, and the array reads them for each of 4 samples.
    assert one[core_model.BUFFER_ENERGY] == 24 * WRITE_PJ + 4 * 24 * READ_PJ
    assert two[core_model.BUFFER_ENERGY] == one[core_model.BUFFER_ENERGY] + 24 * (READ_PJ + WRITE_PJ)
