"""The compiled kernels against their slow versions, link by link and core by core."""

from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given, settings

from simulator import Context, StmapError, load_graph
from simulator.context import cost_model
from simulator.cost.kernels import arrays, rows
from tests.cost.cases import CHIPS, DATA, contexts
from tests.cost.reference import Reference
from tests.strategies import VERBS, edit_at_random, randoms

WORK = {
    "array": arrays.ARRAY,
    "vector": arrays.VECTOR,
    "macs": arrays.MACS,
    "ops": arrays.OPS,
    "reads": arrays.READS,
    "writes": arrays.WRITES,
}
BUFFERS = {"output": arrays.OUTPUT_TILE, "sums": arrays.PARTIAL_SUMS, "kept": arrays.OUTPUT_RUN}


def nonzero(vector):
    return {place: value for place, value in enumerate(vector.tolist()) if value}


def compare(ctx):
    model = cost_model(ctx)
    with model.at(ctx.mapping) as (ledger, _):
        reference = Reference(model.problem, ctx.mapping, ledger.network)
        for name, cost in ledger.costs.items():
            slow, row = reference.tally(name, cost.unroll), cost.row
            in_runs, preloaded = ledger.link_bytes(row[None])[0]
            assert nonzero(in_runs) == +slow.links, name
            assert nonzero(preloaded) == +slow.preload_links, name
            for figure, place in WORK.items():
                assert nonzero(cost.work[place]) == +slow.by_core[figure], (name, figure)
            for buffer, place in BUFFERS.items():
                assert nonzero(cost.work[place]) == +slow.buffers[buffer], (name, buffer)
            for read, sizes in enumerate(cost.read_buffers):
                assert nonzero(sizes) == +slow.buffers[read], (name, read)
            assert row[rows.DRAM_BYTES] + row[rows.PRELOAD_BYTES] == slow.totals["dram"], name
            assert row[rows.SRAM_READ] == slow.totals["read"] + slow.by_core["reads"].total(), name
            assert row[rows.SRAM_WRITTEN] == slow.totals["written"] + slow.by_core["writes"].total(), name
            assert (row[rows.LOCAL_BYTES], row[rows.OPERAND_BYTES]) == (slow.totals["local"], slow.totals["operand"])


@settings(max_examples=250)
@given(contexts(), randoms)
def test_random_mappings(ctx, rng):
    compare(edit_at_random(ctx, rng, rng.choice([10, 25, 50])))


@settings(max_examples=25)
@given(contexts(), randoms)
def test_logical_mappings(ctx, rng):
    ctx.unbind()
    compare(edit_at_random(ctx, rng, 20, [verb for verb in VERBS if verb != "bind"]))


@settings(max_examples=40)
@given(contexts(), randoms)
def test_no_unrolling_is_quicker_than_the_one_chosen(ctx, rng):
    task = rng.choice([task.name for task in ctx.graph.tasks if task.macs])
    edit_at_random(ctx, rng, 10, ["tile"])
    chosen = ctx.evaluate(core=0).latency_cycles
    for loops in [*product(*([*axis.over, None] for axis in ctx.chip.core.array)), ["lanes"]]:
        with suppress(StmapError):  # an ordered loop cannot be unrolled
            ctx.unroll(task, *loops)
        assert ctx.evaluate(core=0).latency_cycles >= chosen


@pytest.mark.parametrize("model", ["tiny_rescnn", "tiny_unet", "tiny_transformer"])
def test_imported_models(model):
    graph = load_graph(DATA / f"{model}.onnx", dims={"sequence": 6} if "transformer" in model else {})

    @settings(max_examples=4)
    @given(randoms)
    def run(rng):
        compare(edit_at_random(Context(graph, rng.choice(CHIPS), 2), rng, 120))

    run()
