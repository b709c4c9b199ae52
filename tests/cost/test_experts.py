"""Experts, whose tokens the costs take to be routed evenly."""

import pytest

from simulator import Context
from simulator.replay.timing.run_queue import time_program
from tests.cost.cases import Net, chip
from tests.replay.cases import program_of

EXPERT_BYTES = 16 * 32  # of one task


def routed(tokens, batch=1):
    return Context(Net(tokens, 16).experts("a", "in", 8, 2, 32).graph(), chip("levels.0.grid=[4,2]"), batch)


@pytest.mark.parametrize(("tokens", "batch", "experts"), [(2, 1, 4), (3, 1, 6), (2, 2, 8), (40, 1, 8)])
def test_a_weight_is_fetched_for_each_expert_that_has_a_token(tokens, batch, experts):
    ctx = routed(tokens, batch)
    metrics, pairs = ctx.evaluate(), tokens * batch * 2
    assert metrics.macs == 2 * pairs * EXPERT_BYTES
    assert metrics.dram_bytes == 2 * (experts * EXPERT_BYTES + tokens * batch * 16 + pairs * 32)
    assert time_program(program_of(ctx))[:2] == (metrics.macs, metrics.dram_bytes)


def test_a_piece_with_any_expert_must_be_ready_for_a_token():
    ctx = routed(2)
    ctx.split("a1", e=8)
    assert ctx.evaluate("a1").macs == 8 * EXPERT_BYTES


def test_a_pass_of_the_array_takes_the_tokens_of_one_expert():
    ctx = Context(
        routed(8).graph, chip("core.array=[{size: 8, over: [y]}]", "dram.bandwidth=1 TB/s", "core.vector_lanes=1")
    )
    # Each of the 8 experts has 2 tokens, and so fills a quarter of a pass.
    assert ctx.evaluate("a1").latency_cycles == 8 * EXPERT_BYTES
