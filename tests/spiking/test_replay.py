"""Any mapping of a spiking network must fire as the unsplit one does, and move the predicted bytes."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from simulator import Context, load_graph
from simulator.context import cost_model
from simulator.cost.model import CostModel
from simulator.verification import programs_json
from tests.replay.cases import checked, planned, program_of, random_chip, verified
from tests.spiking.networks import pair, random_network, ring
from tests.strategies import edit_at_random


def random_context(seed, folder, **options):
    rng = Random(seed)
    graph = load_graph(random_network(np.random.default_rng(seed), folder), timesteps=4, dt=1, **options)
    chip = random_chip(rng)
    core = chip.core.model_copy(update={"event_driven": rng.random() < 0.5})
    context = Context(graph, chip.model_copy(update={"core": core}), rng.choice([1, 2, 4]))
    for _ in range(4):
        edit_at_random(context, rng, 15).evaluate()
    return context


@pytest.mark.parametrize("seed", range(50))
def test_a_random_mapping_of_a_random_network_verifies(seed, tmp_path):
    ctx = random_context(seed, tmp_path)
    verdict = verified(ctx)
    assert verdict.problems == []
    assert verdict.max_error < 1e-12
    assert verdict.latency_cycles >= ctx.evaluate().latency_bound_cycles


@pytest.mark.parametrize("seed", range(80, 110))
def test_at_any_rate_edits_cost_what_a_fresh_look_does_and_bounds_hold(seed, tmp_path):
    ctx = random_context(seed, tmp_path, rate=0.2)
    metrics = ctx.evaluate()
    assert metrics == CostModel(cost_model(ctx).problem).metrics(ctx.mapping)
    assert metrics.latency_cycles >= metrics.latency_bound_cycles
    assert metrics.energy_pj >= metrics.energy_bound_pj


def split_ring(folder, **options):
    ctx = Context(load_graph(ring(folder), **options), pair())
    ctx.split("*", k=2)
    return ctx


def test_a_mapping_saved_at_another_rate_is_held_against_the_figures_at_rate_one(tmp_path):
    dense = split_ring(tmp_path).evaluate()
    split_ring(tmp_path, rate=0.25).save(tmp_path / "out")
    sparse = Context.load(tmp_path / "out")
    verdict = verified(sparse)
    assert verdict.problems == []
    assert (verdict.macs, verdict.noc_byte_hops) == (dense.macs, dense.noc_byte_hops)
    assert verdict.static_latency_cycles == dense.latency_cycles
    assert sparse.evaluate().macs == dense.macs / 4
    assert 0 < verdict.firing_rates["cells"] < 1


def test_state_that_two_pieces_share_is_caught(tmp_path):
    ctx = split_ring(tmp_path)
    program = program_of(ctx)
    first, second = next(r for r in program.task_programs() if r.task.name == "cells").bands[0]
    second.state = second.state._replace(area=first.state.area)
    verdict = checked(ctx, program, dump=tmp_path / "wrong.bin")
    assert "cells on core [1, 0], region [4:8] of sample 0, timestep 0: its " in verdict.problems[0]
    assert np.fromfile(tmp_path / "wrong.bin", np.float32).size == 16 * 8


def test_spikes_that_are_not_carried_over_are_caught(tmp_path):
    ctx = split_ring(tmp_path)
    program = program_of(ctx)
    next(r for r in program.task_programs() if r.task.name == "cells").bands[0][1].carried = None
    assert "reads cells.previous[0:8] where it is unwritten" in checked(ctx, program).problems[0]


def test_a_wrong_threshold_changes_the_spike_train(tmp_path):
    ctx = split_ring(tmp_path)
    program = program_of(ctx)
    for work in next(r for r in program.task_programs() if r.task.name == "cells").bands[0]:
        operands = tuple(replace(o, fill=2.0) if not o.sources and o.fill == 1 else o for o in work.task.operands)
        work.task = replace(work.task, operands=operands)
    verdict = checked(ctx, program)
    assert verdict.max_error == 1
    assert "its spikes differ" in verdict.problems[0]


def test_the_programs_say_where_state_lives(tmp_path):
    programs = json.loads(programs_json(*planned(split_ring(tmp_path, timesteps=5))))
    *_, segment = programs["cores"][1]["program"]
    (finish,) = (op for op in segment["body"][0]["bands"][0]["pieces"][0]["body"] if op["op"] == "finish")
    assert programs["timesteps"] == 5
    assert programs["blocks"][finish["state"]]["box"] == [[0, 1, 1], [4, 4, 1]]
    assert programs["blocks"][finish["carried"]]["box"] == [[4, 4, 1]]
