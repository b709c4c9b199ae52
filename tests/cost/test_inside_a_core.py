"""Rates, launches, the SRAM port and inner buffers: the figures in docs/cost.md, the bounds, and the replay."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from simulator import Context, StmapError, load_chip
from simulator.chip.loading import chip_from_data
from simulator.context import cost_model
from simulator.cost.tables import task_table
from simulator.replay.timing.run_queue import time_program
from tests.cost.cases import DATA, GRAPHS
from tests.replay.cases import program_of, two_conv, verified, worked_example
from tests.strategies import edit_at_random, random_core, random_precision, randoms

NARROW = "core.sram_bandwidth=16 B/cycle"
WEIGHT_BUFFER = "core.buffers=[{name: w, holds: [weight], size: 1 KiB, read: 0.1 pJ/B, write: 0.1 pJ/B}]"
PLAIN_PJ, MACS = 212_108.8, 73_728
ARRAY = [{"size": 4, "over": ["c", "y", "n"]}, {"size": 3, "over": ["k", "x", "g"]}]


def replayed_cycles(ctx):
    return time_program(program_of(ctx)).latency_cycles


@pytest.mark.parametrize(
    ("overrides", "cycles", "energy_pj", "limit"),
    [
        (["core.launch=100 cycles"], 1152 + 2 * 100, PLAIN_PJ, "array"),
        (["core.launch=1 us"], 1152 + 2 * 1000, PLAIN_PJ, "launch"),
        (["core.rates={int8: 0.5}"], 2 * 1152, PLAIN_PJ + MACS * 0.1, "array"),
        (["core.rates={f16: 0.5}"], 1152, PLAIN_PJ, "array"),
        # In each layer a core's array reads 576 × 36 bytes and writes 256; 576 of weights arrive, and other transfers.
        ([NARROW], (2 * (576 * 36 + 256 + 576) + 320 + 2 * 64 + 256) / 16, PLAIN_PJ, "sram"),
        # Each of 4 pieces reads its 576 weights from SRAM once, and from the buffer at 32 positions.
        ([NARROW, WEIGHT_BUFFER], 1152, PLAIN_PJ - 4 * 576 * (31 - 0.1 - 32 * 0.1), "array"),
    ],
)
def test_the_worked_example(overrides, cycles, energy_pj, limit):
    ctx = worked_example(*overrides)
    metrics = ctx.evaluate()
    assert (metrics.latency_cycles, metrics.energy_pj) == (cycles, pytest.approx(energy_pj))
    assert {row["limited_by"] for row in task_table(cost_model(ctx), ctx.mapping)} == {limit}
    verdict = verified(ctx)
    assert verdict.problems == []
    assert verdict.latency_cycles == pytest.approx(cycles, rel=0.03)


def test_each_run_has_a_launch_and_a_tile_has_none():
    def cycles(launch):
        ctx = worked_example(f"core.launch={launch}", "core.overlap=false", batch=3)
        ctx.steps("both", n=3)
        ctx.tile("a", y=2)
        return ctx.evaluate().latency_cycles, replayed_cycles(ctx)

    assert cycles(100) == pytest.approx([plain + 2 * 3 * 100 for plain in cycles(0)])


@pytest.mark.parametrize(
    ("rules", "follow", "rate"),
    [
        (["weight=int4"], "wider", 1),
        (["weight=int4", "activation=int4"], "wider", 2),
        (["weight=f16"], "wider", 0.5),
        (["activation=f16", "weight=int4"], "wider", 0.5),
        (["weight=fp8"], "wider", 0.25),  # of two as wide, the slower
        (["activation=f16", "weight=int4"], "weight", 2),
    ],
)
def test_speed_and_energy_follow_the_wider_operand(rules, follow, rate):
    plain = two_conv("core.rates={int4: 2, f16: 0.5, fp8: 0.25}", f"core.rates_follow={follow}")
    ctx = Context(plain.graph, plain.chip, precision=rules)
    evaluation = cost_model(ctx).evaluate(ctx.mapping)
    assert evaluation.costs["a"].resource_cycles()["array"] == 1152 / rate
    assert evaluation.resources.energy_by_label(evaluation.loads(), 0)["MACs"] == pytest.approx(MACS * 0.1 / rate)


@settings(max_examples=120)
@given(st.sampled_from(GRAPHS), randoms)
def test_the_bounds_hold_and_the_replay_counts_the_same(graph, rng):
    changes = {"levels.0.grid": [3, 3], "core.array": ARRAY, "core.overlap": rng.random() < 0.6} | random_core(rng)
    chip = load_chip(DATA / "pair.yaml", changes)
    ctx = Context(graph, chip, rng.choice([1, 4]), precision=random_precision(graph, rng))
    metrics = edit_at_random(ctx, rng, rng.choice([0, 10, 40])).evaluate()
    assert metrics.latency_bound_cycles <= metrics.latency_cycles
    assert metrics.energy_bound_pj <= metrics.energy_pj
    assert metrics.compute_utilization <= 1
    assume(metrics.legal)
    timing = time_program(program_of(ctx))
    assert timing.stuck is None
    assert timing[:3] == (metrics.macs, metrics.dram_bytes, metrics.noc_byte_hops)
    assert timing.latency_cycles >= metrics.latency_bound_cycles


@settings(max_examples=40)
@given(randoms)
def test_a_core_that_waits_only_for_its_sram_takes_as_long_in_the_replay(rng):
    changes = random_core(rng) | {"core.sram_bandwidth": "0.002 B/cycle", "dram.bandwidth": "4096 B/cycle"}
    chip = load_chip(DATA / "pair.yaml", changes | {"core.array": ARRAY, "core.overlap": rng.random() < 0.5})
    ctx = Context(graph := two_conv().graph, chip, rng.choice([1, 2]), precision=random_precision(graph, rng))
    ctx.tile("a", **{loop: rng.choice([1, 2, 4]) for loop in rng.sample("kcyx", 2)})
    assert replayed_cycles(ctx) == pytest.approx(ctx.evaluate().latency_cycles, rel=0.001)


def test_the_preset_with_registers_runs_a_convolution_row_stationary():
    ctx = Context(two_conv().graph, load_chip("eyeriss-like"))
    ctx.unroll("*", "r", "c", "y")
    # Each of 8 filters, 8 columns and 3 taps takes two passes for the 8 channels, at the fitted rate.
    assert ctx.evaluate("a").latency_cycles == round(8 * 8 * 3 * 2 / 0.87 + 0.5)
    assert verified(ctx).problems == []


def buffers(holds, size):
    return f"core.buffers=[{{name: rf, holds: {holds}, size: {size}, read: 0, write: 0}}]"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([buffers("[weight]", 31)], "buffer 'rf' has 31 bytes, and one step of the array needs 32; make it that"),
        ([buffers("[input, output]", 35)], "buffer 'rf' has 35 bytes, and one step of the array needs 36"),
        ([buffers("[]", 64)], "names no operand; give some of"),
        ([buffers("[wieght]", 64)], "did you mean 'weight'"),
        ([buffers("[weight]", 64), "core.array=[]"], "buffers belong to the MAC array, and this core has none"),
        (["core.rates={f16: 1, float16: 2}"], "a type is given twice"),
        (["core.rates={int8: 0}"], "core.rates.*(positive|above|more than)"),
        (["core.rates=2"], "expected a rate for each type"),
        (["core.sram_bandwidth=16"], "core.sram_bandwidth.*unit"),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(StmapError, match=message):
        load_chip(DATA / "pair.yaml", overrides)


@pytest.mark.parametrize(
    ("override", "version"),
    [
        ("core.launch=0", 1),
        ("core.launch=7 us", 2),
        ("core.rates={int4: 2, f16: 0.5}", 2),
        ("precision.weight=bfp8", 2),
        (NARROW, 2),
        (buffers("[weight]", 32), 2),
    ],
)
def test_a_chip_is_saved_in_the_lowest_format_that_holds_it(override, version, tmp_path):
    ctx = worked_example(override)
    data = json.loads(json.dumps(ctx.chip.to_data()))
    assert (data["format"], chip_from_data(data, "saved")) == (version, ctx.chip)
    ctx.save(tmp_path)
    assert Context.load(tmp_path).evaluate() == ctx.evaluate()
