"""Whatever the verbs can make must compute the model and move the predicted bytes."""

from collections import Counter
from random import Random

import pytest
from hypothesis import assume, given, settings

from simulator import Context, load_chip, load_graph
from simulator.replay.timing.run_queue import time_program
from tests.cost.cases import GRAPHS, SPARSE_GRAPHS, contexts
from tests.replay.cases import DATA, program_of, random_context, two_conv, verified
from tests.strategies import edit_at_random, randoms


@settings(max_examples=120)
@given(rng=randoms)
def test_a_legal_mapping_of_a_random_model_verifies(rng, tmp_path_factory):
    ctx = random_context(rng, tmp_path_factory.mktemp("model"))
    assume(ctx.evaluate().legal)
    verdict = verified(ctx)
    assert verdict.problems == []
    assert verdict.max_error < 1e-4
    assert verdict.latency_cycles >= ctx.evaluate().latency_bound_cycles


@settings(max_examples=250)
@given(ctx=contexts(GRAPHS + SPARSE_GRAPHS), rng=randoms)
def test_counts_and_buffer_sizes_equal_the_static_ones(ctx, rng):
    metrics = edit_at_random(ctx, rng, 50).evaluate()
    assume(metrics.legal)
    program = program_of(ctx)
    timing = time_program(program)
    assert timing.stuck is None
    assert metrics.latency_cycles >= metrics.latency_bound_cycles
    assert metrics.energy_pj >= metrics.energy_bound_pj
    assert timing[:3] == (metrics.macs, metrics.dram_bytes, metrics.noc_byte_hops)
    areas = {work.shared.area for work in program.works() if work.shared}
    for buffers in (buffers for task_program in program.task_programs() for buffers in task_program.piece_buffers):
        areas.update(filter(None, [*buffers.reads, buffers.output, buffers.sums, buffers.received_sums]))
        areas.update(area for _, area in buffers.staged.values())
    used = Counter()
    for area in areas:
        used[area.buffer, area.place] += area.slot_bytes * area.slots
    buffers = enumerate(program.plan.buffers)
    assert used == {(number, core): size for number, b in buffers for core, size in enumerate(b.sizes) if size}


def test_partial_sums_of_four_bits_are_packed_tile_by_tile():
    ctx = two_conv("precision.accumulator=int4")
    ctx.split("a", c=2)
    ctx.tile("a", k=3, y=5, x=8)
    assert verified(ctx).problems == []


def test_the_random_mappings_reach_every_feature(tmp_path):
    seen = set()
    for seed in range(60):
        for task_program in program_of(random_context(Random(seed), tmp_path)).task_programs():
            works = [work for band in task_program.bands for work in band]
            transfers = [transfer for work in works for transfer in work.transfers.values()]
            features = {
                "bands": len(task_program.bands) > 1,
                "ordered": task_program.ordered_steps > 1,
                "partial sums": any(work.senders for work in works),
                "tiled sums": any(work.reduction_loops for work in works),
                "shared core": len({buffers.core for buffers in task_program.piece_buffers})
                < len(task_program.piece_buffers),
                "ring": any(work.block and work.block.area.slots > 1 for work in works),
                "spare": any(work.stores for work in works) and any(w.owns and not w.stores for w in works),
                "lookup": any(transfer.indirect for transfer in transfers),
                "cases": any(
                    transfer.gather_plan and len(transfer.gather_plan.fragments) > 1 for transfer in transfers
                ),
                "shared output": any(work.shared for work in works),
                "shared weights": any(buffers.staged for buffers in task_program.piece_buffers),
                "several DRAMs": any(transfer.origins for transfer in transfers),
                "kinds": len(task_program.unrolls) > 1,
                "warm": task_program.warm and task_program.preloads,
            }
            seen |= {name for name, present in features.items() if present}
    assert seen == features.keys()


@pytest.mark.parametrize("name", ["tiny_mlp", "tiny_rescnn", "tiny_unet", "tiny_transformer", "tiny_cnn_int8_qdq"])
def test_an_exported_model_verifies_after_saving(name, tmp_path):
    graph = load_graph(DATA / f"{name}.onnx", dims={"sequence": 12} if name == "tiny_transformer" else {})
    edit_at_random(Context(graph, load_chip("tile16"), batch=2), Random(0), 120).save(tmp_path)
    verdict = verified(Context.load(tmp_path))
    assert verdict.problems == []
    assert verdict.max_error < 1e-5
