"""The example in docs/cost.md."""

import pytest

from simulator.context import cost_model
from simulator.cost.tables import buffer_table, core_table, link_table, task_table
from tests.cost.cases import worked_example


def table(make, ctx, *columns):
    return [tuple(row[column] for column in columns) for row in make(cost_model(ctx), ctx.mapping)]


@pytest.mark.parametrize(("overlap", "cycles"), [("true", 576 + 576), ("false", (304 + 576) + (160 + 576 + 128))])
def test_counts_and_latency(overlap, cycles):
    metrics = worked_example(f"core.overlap={overlap}").evaluate()
    assert metrics.legal
    assert (metrics.macs, metrics.dram_bytes, metrics.noc_byte_hops) == (73_728, 2304, 1856)
    assert metrics.latency_cycles == cycles
    assert metrics.latency_s == pytest.approx(cycles / 1e9)
    assert metrics.throughput_per_s == pytest.approx(1e9 / cycles)


def test_energy():
    # A piece reads each of its 32 × 72 input values once, for all 8 features, and its 576 weights at 32 positions.
    reads = 4 * (32 * 72 + 576 * 32) + 128 + 512  # and the halo and the output, to send them
    writes = 4 * 256 + 640 + 4 * 576 + 128  # results, and the input, weights and halo as they arrive
    energy = 73_728 * 0.1 + reads + writes + 1856 + 2304 * 50
    metrics = worked_example().evaluate()
    assert metrics.energy_pj == pytest.approx(energy) == 212_108.8
    assert metrics.power_w == pytest.approx(energy * 1e-12 / 1152e-9)
    # A milliwatt for a nanosecond is a picojoule, and idle cores draw it too.
    leaky = worked_example("energy.static=1mW", "levels.0.grid=[3,1]").evaluate()
    assert leaky.energy_pj == pytest.approx(energy + 3 * 1152)


def test_memory_ratios_and_bounds():
    metrics = worked_example().evaluate()
    assert metrics.peak_memory_bytes == 320 + 576 + 256
    assert metrics.memory_utilization == 1152 / 65_536
    assert (metrics.compute_utilization, metrics.load_balance, metrics.cores_used) == (1, 1, 2)
    assert metrics.locality == 512 / (2 * 640 + 4 * 576)
    assert metrics.fault_tolerance == 0
    assert metrics.latency_bound_cycles == 1152
    assert 73_728 * 0.1 + (512 + 1152 + 512) * 50 < metrics.energy_bound_pj < metrics.energy_pj


def test_tables():
    ctx = worked_example()
    assert table(task_table, ctx, "task", "output", "cycles", "limited_by", "dram_bytes", "noc_byte_hops") == [
        ("a", "keep", 576, "array", 640 + 576, 320 + 576),
        ("b", "spill", 576, "array", 576 + 512, 128 + 576 + 256),
    ]
    assert table(core_table, ctx, "x", "y", "macs", "busy_cycles", "peak_memory_bytes") == [
        (0, 0, 36_864, 1152, 1152),
        (1, 0, 36_864, 1152, 1152),
    ]
    assert sorted(table(link_table, ctx, "from_x", "to_x", "bytes")) == [(0, 1, 320 + 2 * 576 + 64), (1, 0, 64 + 256)]
    on_second = [row[1:] for row in table(buffer_table, ctx, "core", "task", "use", "bytes") if row[0] == 1]
    assert on_second == [
        *(("a", "kept", 256), ("a", "read", 320), ("a", "read", 576)),
        *(("b", "output", 256), ("b", "read", 64), ("b", "read", 576)),
    ]


def test_parts():
    ctx = worked_example("core.overlap=false")
    assert [ctx.evaluate(name).latency_cycles for name in ("a", "b", "both", "?")] == [880, 864, 1744, 1744]
    second = ctx.evaluate(core=[1, 0])
    assert (second.macs, second.latency_cycles, second.noc_byte_hops) == (36_864, 1152, 1536)


def test_a_logical_mapping_sends_everything_the_mean_distance():
    ctx = worked_example()
    ctx.unbind()
    # The two cores are a hop apart, and each is half a hop from DRAM.
    assert ctx.evaluate().noc_byte_hops == 128 + (640 + 4 * 576 + 512) / 2
    assert table(link_table, ctx) == []
    assert table(core_table, ctx, "core", "x") == [(0, None), (1, None)]
