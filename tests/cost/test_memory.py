"""Sizes and lifetimes of buffers, and what is said when they do not fit."""

from itertools import combinations

import numpy as np
from hypothesis import given, settings

from simulator import Context
from simulator.context import cost_model
from simulator.cost.violations import Violation
from tests.cost.cases import Net, chip, contexts, dense_chain
from tests.strategies import edit_at_random, randoms

CHAIN = dense_chain(32, 64, 64, 16)
SKIP = Net(32).dense("a", "in", 64).dense("b", "a", 64).pointwise("c", "b a").graph()


def context(*overrides, graph=CHAIN, batch=4):
    return Context(graph, chip("levels.0.grid=[4,1]", *overrides), batch)


def buffers(ctx):
    """Each buffer's first phase, last phase and bytes over all cores."""
    found = cost_model(ctx).addresses(ctx.mapping).buffers
    return {buffer.label: (buffer.first_phase, buffer.last_phase, buffer.sizes.sum()) for buffer in found}


def test_a_spilled_tensor_has_a_buffer_at_each_end():
    ctx = context()
    assert (buffers(ctx)["output of a"], buffers(ctx)["a for b"]) == ((0, 0, 256), (1, 1, 256))
    assert ctx.evaluate().peak_memory_bytes == 256 + 4096 + 256


def test_a_kept_tensor_is_read_where_it_lies_and_holds_one_step():
    ctx = context()
    ctx.fuse("*", name="all")
    assert buffers(ctx)["output of a"] == (0, 1, 256)
    assert "a for b" not in buffers(ctx)
    ctx.steps("all", n=4)
    assert buffers(ctx)["output of a"] == (0, 1, 64)


def test_a_tensor_that_leaves_a_stepped_group_lives_through_all_its_steps():
    ctx = context()
    ctx.fuse("a", "b", name="head")
    ctx.steps("head", n=4)
    ctx.store("b", output="keep")
    assert buffers(ctx)["output of b"] == (0, 2, 256)


def test_a_tensor_that_enters_a_stepped_group_lives_through_all_its_steps():
    ctx = context()
    ctx.fuse("b", "c", name="tail")
    ctx.steps("tail", n=4)
    ctx.store("a", output="keep")
    assert buffers(ctx)["output of a"] == (0, 2, 256)


def test_a_skip_connection_lives_until_its_last_reader_that_keeps_it():
    ctx = context(graph=SKIP)
    ctx.fuse("*")
    kept = ctx.evaluate().dram_bytes
    assert buffers(ctx)["output of a"] == (0, 2, 256)
    ctx.store("a", output="spill", reader="c")
    assert buffers(ctx)["output of a"] == (0, 1, 256)
    assert ctx.evaluate().dram_bytes == kept + 2 * 256


def test_a_pipeline_keeps_a_slot_for_each_beat_that_a_tensor_waits():
    ctx = context(graph=SKIP)
    ctx.pipeline("*", name="all")
    ctx.steps("all", n=4)
    assert (buffers(ctx)["output of a"], buffers(ctx)["output of b"]) == ((0, 2, 3 * 64), (0, 2, 2 * 64))
    ctx.steps("all", n=2)  # there is no third step to make room for
    assert buffers(ctx)["output of a"] == (0, 2, 2 * 128)


def test_bands_keep_one_band_inside_and_all_of_the_sink():
    ctx = context(graph=Net(8, 8, 8).conv("a", "in", 8).conv("b", "a", 8).conv("c", "b", 8).graph(), batch=1)
    ctx.fuse("a", "b", name="head")
    ctx.steps("head", y=4)
    ctx.store("b", output="keep")
    assert (buffers(ctx)["output of a"], buffers(ctx)["output of b"]) == ((0, 1, 4 * 64), (0, 2, 8 * 64))


def test_weights_live_for_a_phase_a_segment_or_the_run():
    ctx = context()
    ctx.fuse("a", "b")
    for weights, phases in {"stream": (1, 1), "hold": (0, 1), "pin": (0, 2)}.items():
        ctx.store("b", weights=weights)
        assert buffers(ctx)["b.w for b"] == (*phases, 4096)


def test_a_pointwise_task_overwrites_one_input_from_dram():
    ctx = context(graph=SKIP)
    assert ctx.evaluate("c").peak_memory_bytes == 2 * 256
    assert "b for c" not in buffers(ctx)


def test_tiles_are_double_buffered_only_with_overlap():
    for overlap, slots in (("true", 2), ("false", 1)):
        ctx = context(f"core.overlap={overlap}", graph=dense_chain(32, 64), batch=1)
        ctx.tile("a", k=4)
        sizes = {label: size for label, (*_, size) in buffers(ctx).items()}
        assert sizes == {"in for a": 32, "a.w for a": 512 * slots, "output of a": 16 * slots}


def test_sums_stay_wide_until_their_reduction_ends():
    ctx = context(graph=dense_chain(32, 64), batch=1)
    ctx.tile("a", k=4, c=2)
    assert buffers(ctx)["partial sums of a"] == (0, 0, 16 * 4)
    ctx.tile("a", c=2, k=4)
    assert buffers(ctx)["partial sums of a"] == (0, 0, 64 * 4)


def test_a_violation_names_the_core_the_phase_and_the_buffers():
    ctx = context("core.sram=4KiB")
    ctx.place("b", [[2, 0]])
    metrics = ctx.evaluate()
    assert (metrics.legal, metrics.overflow_bytes) == (False, 512)
    assert metrics.to_dict()["violations"] == [
        "core [2, 0] lacks 512 bytes while b runs: it has 4,096 and needs 4,608 "
        "(b.w for b 4,096; output of b 256; a for b 256)"
    ]
    assert [ctx.evaluate(task).legal for task in "abc"] == [True, False, True]
    ctx.unbind()
    assert [violation.core for violation in ctx.evaluate().violations] == list(ctx.mapping.leaf("b").cores)
    ctx.split("b", k=2)
    assert ctx.evaluate().legal


def test_a_core_that_is_exactly_full_is_legal():
    assert context("core.sram=4608").evaluate().legal
    assert not context("core.sram=4600").evaluate().legal


def test_the_worst_violation_comes_first():
    ctx = context("core.sram=1KiB")
    ctx.pipeline("*")
    assert [violation.phase for violation in ctx.evaluate().violations] == ["b", "a", "c"]


def test_a_message_sums_up_the_small_buffers_and_the_gaps():
    violation = Violation(3, "a", 100, 96, (("p", 40), ("q", 30), ("r", 10), ("s", 8), ("t", 4)))
    assert str(violation).endswith("needs 100 (p 40; q 30; r 10; 2 more 12; gaps between them 8)")


def test_dram_holds_weights_inputs_and_live_spills():
    needed = 7168 + 128 + 256 + 256
    assert context(f"dram.capacity={needed}").evaluate().legal
    ctx = context(f"dram.capacity={needed - 1}")
    (violation,) = ctx.evaluate().violations
    assert str(violation).startswith("DRAM lacks 1 bytes while b runs")
    assert not ctx.evaluate().legal
    ctx.store("a", output="keep")
    assert ctx.evaluate().legal


@settings(max_examples=120)
@given(contexts(), randoms)
def test_the_listed_buffers_give_the_evaluated_peaks_and_never_overlap(ctx, rng):
    model = cost_model(edit_at_random(ctx, rng, 30))
    plan, metrics = model.addresses(ctx.mapping), ctx.evaluate()
    live = [sum(b.sizes for b in plan.buffers if b.first_phase <= p <= b.last_phase) for p in range(len(model.nests))]
    chip, shared = ctx.chip, ctx.chip.shared_buffers
    assert np.max(live, axis=0).tolist() == model.evaluate(ctx.mapping).all_peaks[: chip.cores + len(shared)].tolist()
    assert metrics.legal == (plan.extents <= [core.sram for core in chip.kind_at] + [one.size for one in shared]).all()
    assert not (plan.offsets % [core.alignment for core in (*chip.kind_at, *[chip.core] * len(shared))]).any()
    for (one, at), (other, other_at) in combinations(zip(plan.buffers, plan.offsets, strict=True), 2):
        if one.first_phase <= other.last_phase and other.first_phase <= one.last_phase:
            assert (np.minimum(at + one.sizes, other_at + other.sizes) <= np.maximum(at, other_at)).all()
