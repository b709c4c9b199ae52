"""Weights in cells: figures worked by hand, random mappings against the replay, and the mapper."""

import json
from random import Random

import numpy as np
import pytest

from mapper import optimize
from simulator import Context, StmapError, load_chip, load_graph
from simulator.chip import chip_from_data
from simulator.context import cost_model
from simulator.cost.capacities import static_use
from simulator.verification import programs_json
from tests.replay.cases import DATA, planned, random_chip, random_model, two_conv, verified
from tests.strategies import edit_at_random


def crossbar(arrays, rows=32, columns=8):
    return f"core.crossbar={{arrays: {arrays}, rows: {rows}, columns: {columns}, cycles: 10}}"


def test_a_vector_takes_one_pass_and_weights_never_move():
    ctx = two_conv(crossbar(6), "core.overlap=false")
    ctx.fuse("a", "b")
    metrics = ctx.evaluate()
    assert metrics.legal
    assert (metrics.macs, metrics.dram_bytes, metrics.peak_memory_bytes) == (73_728, 512 + 512, 512 + 512)
    assert metrics.latency_cycles == 2 * (64 * 10 + 512 // 4)
    assert verified(ctx).problems == []


def test_fan_in_beyond_the_arrays_is_a_violation_that_search_sees():
    ctx = two_conv(crossbar(2))
    assert ctx.evaluate().overflow_bytes == 4 * 32 * 8
    assert [str(violation) for violation in ctx.evaluate().violations] == [
        "core [0, 0] lacks 4 of its crossbar arrays: it has 2 and needs 6 (a 3; b 3)"
    ]
    ctx.split("*", y=2)  # each half needs all the weights
    assert ctx.evaluate().overflow_bytes == 8 * 32 * 8
    ctx.undo()
    ctx.tile("*", c=4)  # cells are not written again
    assert ctx.evaluate().overflow_bytes == 4 * 32 * 8


def test_splitting_the_fan_in_fits_it():
    ctx = two_conv(crossbar(2, rows=36))
    assert not ctx.evaluate().legal
    ctx.split("*", c=2)
    assert ctx.evaluate().legal
    assert verified(ctx).problems == []
    cells = [op for op in json.loads(programs_json(*planned(ctx)))["cores"][1]["program"] if op["op"] == "cells"]
    assert [op["region"][:2] for op in cells] == [[[0, 8, 1], [4, 4, 1]]] * 2


def test_the_arrays_of_many_pieces_are_estimated_at_once():
    ctx = two_conv(crossbar(2, columns=4))
    extents = {"c": np.array([[8], [4], [3]]), "k": np.array([8, 4]), "y": 1}
    [arrays] = static_use(cost_model(ctx).problem, ctx.graph.by_name["a"], extents)
    assert arrays.tolist() == [[6, 3], [4, 2], [2, 1]]


def test_small_groups_share_an_array_along_its_diagonal():
    graph = load_graph("mobilenet_v2")
    depthwise = next(task for task in graph.tasks if task.macs and "g" in task.loops)
    problem = cost_model(Context(graph, load_chip("crossbar"))).problem
    # 256 rows hold 28 windows of 9 taps.
    assert static_use(problem, depthwise, {"g": np.array([28, 29])})[0].tolist() == [1, 2]


def test_the_cells_fix_the_unrolling():
    with pytest.raises(StmapError, match="the weights of 'a' sit in crossbar cells"):
        two_conv(crossbar(6)).unroll("a", "lanes")


@pytest.mark.parametrize("seed", range(40))
def test_a_random_mapping_verifies(seed, tmp_path):
    rng = Random(seed)
    data = random_chip(rng).to_data()
    chip = chip_from_data(data, "random", [crossbar(10_000, 8, 4), "core.sram=16 MiB"])
    ctx = edit_at_random(Context(load_graph(random_model(rng, tmp_path)), chip, rng.choice([1, 4])), rng, 40)
    verdict, metrics = verified(ctx), ctx.evaluate()
    assert verdict.problems == []
    assert min(verdict.latency_cycles, metrics.latency_cycles) >= metrics.latency_bound_cycles
    assert metrics.energy_pj >= metrics.energy_bound_pj


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("model", "batch"), [("tiny_rescnn", 1), ("tiny_transformer", 4)])
def test_the_mapper_seats_every_weight(model, batch):
    graph = load_graph(DATA / f"{model}.onnx", dims={"sequence": 8} if "transformer" in model else {})
    chip = load_chip("crossbar", [crossbar(4, 32, 32), "levels.0.grid=[4, 4]"])
    assert not Context(graph, chip).evaluate().legal
    result = optimize(graph, chip, batch, evals=150)
    assert result.metrics.legal
    assert verified(result.context).problems == []


def test_a_network_with_too_many_weights_is_refused_at_once():
    with pytest.raises(StmapError, match=r"lacks 2 crossbar arrays.*give it 3 cores"):
        optimize(two_conv().graph, two_conv(crossbar(2)).chip)


@pytest.mark.parametrize("name", ["crossbar", "loihi-like", "simba-like", "tianjicx-like", "wormhole-like"])
def test_a_preset_survives_saving(name):
    assert chip_from_data(json.loads(json.dumps(load_chip(name).to_data())), name) == load_chip(name)


def test_a_batch_is_pipelined_over_cores_that_no_two_stages_share():
    chip = load_chip("crossbar", [crossbar(2, 32, 32), "levels.0.grid=[4, 4]"])
    result = optimize(load_graph(DATA / "tiny_mlp.onnx"), chip, 16, objective="latency", evals=100)
    (pipeline,) = result.context.mapping.root.children
    assert pipeline.order == "pipeline"
    assert sum(len(stage.used_cores) for stage in pipeline.children) == len(pipeline.used_cores)
    assert verified(result.context).problems == []
