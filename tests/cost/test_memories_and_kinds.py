"""Figures worked by hand for several DRAMs, shared buffers and unlike cores."""

import pytest

from simulator import Context, StmapError
from tests.replay.cases import two_conv, verified, worked_example

TWO_CHIPS = (
    "levels.0.grid=[1,1]",
    "levels.0.dram={capacity: 1 GiB, bandwidth: 4 GB/s, energy: 50 pJ/B, ports: [west]}",
    "levels.1={name: chip, grid: [2, 1], topology: mesh, bandwidth: 4 GB/s, latency: 0, energy: 1 pJ/B, multicast: y}",
)
SHARED = "levels.0.sram={size: 16 KiB, bandwidth: 8 B/cycle, energy: 3 pJ/B, ports: [west]}"
HALF_AS_WIDE = "kinds.little={at: [[0, 0]], array: [{size: 4, over: [c]}, {size: 4, over: [k]}]}"


def test_each_chip_reads_the_weights_from_its_own_dram_and_only_halos_cross():
    metrics = worked_example(*TWO_CHIPS).evaluate()
    assert (metrics.dram_bytes, metrics.noc_byte_hops) == (2304 + 2 * 576, 128)


def test_a_spill_is_read_from_the_dram_of_its_writer():
    ctx = two_conv(*TWO_CHIPS)
    ctx.place("b", [1])
    assert ctx.evaluate().noc_byte_hops == 512
    assert verified(ctx).problems == []


def test_a_full_dram_names_its_chip():
    ctx = two_conv(*TWO_CHIPS, "levels.0.dram.capacity=1024")
    ctx.store("a", output="keep")
    ctx.place("b", [1])
    lacks = [str(violation) for violation in ctx.evaluate().violations]
    assert "the DRAM of chip [1, 0] lacks 64 bytes while b runs: it has 1,024 and needs 1,088 (wb 576; b 512)" in lacks


def test_dram_latency_is_paid_on_the_way_in_and_out():
    ctx = worked_example("dram.latency=100")
    assert ctx.evaluate().latency_cycles == 1152 + 3 * 100
    assert verified(ctx).latency_cycles == pytest.approx(1452, rel=0.03)


def shared(*overrides):
    ctx = two_conv(SHARED, *overrides)
    ctx.tile("b", y=4, k=2)
    ctx.store("a", output="share")
    ctx.store("b", weights="share")
    return ctx


def test_what_is_shared_crosses_the_dram_once_at_most():
    ctx = shared()
    assert ctx.evaluate().dram_bytes == 512 + 2 * 576 + 512
    assert verified(ctx).problems == []


def test_a_shared_buffer_can_overflow():
    (violation,) = shared("levels.0.sram.size=1000").evaluate().violations
    assert str(violation).startswith("the shared buffer lacks 88 bytes while b runs")


def test_shared_residences_are_saved_in_version_2_and_in_scripts(tmp_path):
    ctx = shared()
    ctx.save(tmp_path)
    assert Context.load(tmp_path).mapping == ctx.mapping
    assert '"version": 2' in (tmp_path / "mapping.json").read_text()
    assert 'store("a", output="share")' in (tmp_path / "mapping.msl").read_text()


def test_sharing_needs_a_shared_buffer():
    with pytest.raises(StmapError, match=r"pair has no shared buffer for 'a' to use; give it one as levels\.0\.sram"):
        two_conv().store("a", output="share")


def test_the_slower_kind_sets_the_time_of_an_even_split():
    ctx = worked_example(HALF_AS_WIDE)
    assert ctx.evaluate().latency_cycles == 2 * 1152
    ctx.split("*", y=[5, 3])  # the faster core comes first
    assert ctx.evaluate().latency_cycles == 2 * 3 * 8 * 9 * 4
    assert ctx.evaluate().latency_bound_cycles == 2 * 1152 / 1.5
    assert verified(ctx).latency_cycles == pytest.approx(1728, rel=0.03)


def test_an_unrolling_is_for_the_kinds_that_it_suits():
    ctx = worked_example("kinds.wide={at: [[1, 0]], array: [{size: 8, over: [x]}]}")
    ctx.unroll("a", "x")
    assert (ctx.locate("a", y=0, x=5, k=3).cell, ctx.locate("a", y=7, x=5).cell) == ((0, 3), (5,))
    with pytest.raises(StmapError, match="axis 0 of the array cannot unroll 'k'"):
        ctx.unroll("a", "k")
