"""Each core is killed in turn, and the share that can be lost must be the static figure."""

from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
from typer.testing import CliRunner

from mapper.cli import app
from simulator import StmapError
from simulator.cost import model as cost
from simulator.replay import recovery
from tests.replay.cases import random_context, two_conv, verified


def four_cores(batch=1):
    level = "{name: core, grid: [4, 1], topology: mesh, bandwidth: 4 GB/s, latency: 0, energy: 1 pJ/B, multicast: true}"
    return two_conv(f"levels=[{level}]", batch=batch)


def spared_pipeline():
    ctx = four_cores()
    ctx.pipeline("a", "b", name="both")
    ctx.replicate("both", 2, spare=True)
    return ctx


def spared_apart(*b_cores):
    ctx = four_cores()
    ctx.fuse("a", "b")
    ctx.replicate("a", 2, spare=True)
    ctx.replicate("b", 2, spare=True)
    ctx.place("b", list(b_cores))
    return ctx


def tolerance(ctx):
    on_numbers, by_flow = verified(ctx), verified(ctx, skip_numbers=True)
    assert on_numbers.problems == by_flow.problems == []
    assert on_numbers.fault_tolerance == by_flow.fault_tolerance
    assert on_numbers.losses_on_numbers == round(on_numbers.fault_tolerance * ctx.evaluate().cores_used)
    assert by_flow.losses_on_numbers == 0
    return on_numbers.fault_tolerance


def test_copies_that_share_the_batch_are_not_tried():
    ctx = four_cores(batch=2)
    ctx.replicate("a", 2)
    assert verified(ctx).fault_tolerance is None


def test_a_spare_pipeline_takes_over_the_stores():
    assert tolerance(spared_pipeline()) == 1


def test_copies_that_share_a_core_die_together():
    ctx = spared_pipeline()
    ctx.merge(0, 3)
    assert tolerance(ctx) == pytest.approx(2 / 3)


@pytest.mark.parametrize("b_cores", [(0, 1), (1, 0), (2, 3)])
def test_a_reader_outside_turns_to_the_copy_that_is_left(b_cores):
    assert tolerance(spared_apart(*b_cores)) == 1


def test_a_block_that_was_read_in_place_is_written_by_the_spare():
    ctx = four_cores()
    ctx.fuse("a", "b")
    ctx.split("a", y=2)
    ctx.replicate("a", 2, spare=True)
    assert tolerance(ctx) == 3 / 4


def test_a_claim_that_is_too_high_fails(monkeypatch):
    ctx = spared_pipeline()
    ctx.merge(0, 3)
    monkeypatch.setattr(cost, "critical_cores", lambda mapping: set())
    for skip_numbers in (False, True):
        assert verified(ctx, skip_numbers=skip_numbers).problems == [
            "fault_tolerance is 0.6667 in the replay, and 1 in the static figures; "
            "without core [0, 0], no copy is left to store b"
        ]


def test_a_reader_that_stays_with_the_dead_copy_is_found(monkeypatch):
    monkeypatch.setattr(recovery, "_rerouted", lambda transfer, moved: transfer)
    verdict = verified(spared_apart(1, 0), skip_numbers=True)
    assert verdict.fault_tolerance == 0 and "no copy is left to send a to b" in verdict.problems[0]


def test_numbers_find_a_spare_that_sends_too_little(monkeypatch):
    reroute = recovery._rerouted

    def emptied(transfer, moved):
        gather_plan = reroute(transfer, moved).gather_plan
        return replace(
            transfer,
            gather_plan=gather_plan._replace(fragments=[dict.fromkeys(case, ()) for case in gather_plan.fragments]),
        )

    monkeypatch.setattr(recovery, "_rerouted", emptied)
    ctx = spared_apart(1, 0)
    assert verified(ctx, skip_numbers=True).ok
    assert "unwritten or freed" in verified(ctx).problems[0]


def test_the_command_reports_it(tmp_path):
    spared_pipeline().save(tmp_path)
    result = CliRunner().invoke(app, ["verify", str(tmp_path)])
    assert "tolerance 1, with each used core dead in turn, and 4 of them on numbers" in result.output


def check_random_mapping(seed, folder):
    rng = Random(seed)
    ctx = random_context(rng, folder)
    for name in rng.choices(list(ctx.mapping.root.child_with), k=4):
        with suppress(StmapError):
            ctx.replicate(name, 2, spare=True)
    if not ctx.evaluate().legal:
        return None
    verdict = verified(ctx)
    assert verdict.problems == [], seed
    return verdict.fault_tolerance


def test_random_mappings_with_spares_agree_with_the_static_figure(tmp_path):
    found = [check_random_mapping(seed, tmp_path) for seed in range(6)]
    assert sum(0 < share < 1 for share in found if share is not None) >= 2
