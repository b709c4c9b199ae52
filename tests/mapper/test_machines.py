"""Chips without DRAM, machines of several chips, and faults."""

import onnx
import pytest

from experiments.chains import conv_chain
from mapper import optimize
from simulator import load_graph
from simulator.context import cost_model
from simulator.cost.tables import core_table, link_table
from simulator.errors import InfeasibleError
from tests.mapper.problems import CRAMPED, chip, graph, replays


def table(make, result):
    return make(cost_model(result.context), result.context.mapping)


@pytest.mark.parametrize(("model", "preset"), [("tiny_mlp", "tile16"), ("resnet18", "tile64"), ("vgg16", "tile64")])
def test_weights_that_fill_three_quarters_of_the_sram_are_packed(model, preset):
    sram = int(graph(model).weight_elements / 0.75 / chip(preset).cores)
    found = optimize(graph(model), chip(preset, "dram.capacity=0", f"core.sram={sram}"), flow="rule")
    assert found.metrics.legal
    assert replays(found, skip_numbers=True)


def test_a_model_that_is_too_large_says_how_many_chips_it_needs():
    with pytest.raises(InfeasibleError, match=r"lacks [\d,]+ bytes.*which is 2 chips"):
        optimize(graph("resnet50"), chip("tianjicx-like"))


@pytest.mark.parametrize("batch", [1, 16])
def test_heavy_edges_stay_inside_a_chip(batch, tmp_path):
    """The weights need both chips, and only the tensor of two channels in the middle is cheap to send across."""
    onnx.save(conv_chain([2, 32, 32, 32, 2, 32, 32, 32, 2], 8), tmp_path / "waisted.onnx")
    two_chips = ("levels.1.grid=[2,1]", "levels.1.energy=200 pJ/B", "dram.ports=[[0,0]]", "dram.capacity=0")
    found = optimize(
        load_graph(tmp_path / "waisted.onnx"),
        chip(CRAMPED, *two_chips, "core.sram=9 KiB"),
        batch,
        objective="energy",
        evals=1000,
    )
    crossing = sum(link["bytes"] for link in table(link_table, found) if link["level"] == "chip")
    assert found.metrics.legal and crossing < batch * 32 * 8 * 8


def test_dead_cores_and_links_are_never_used():
    dead = [[0, 0], [1, 1], [2, 3]]
    hardware = chip("tile16", f"faults.cores={dead}", "faults.links=[[[1,0],[2,0]]]")
    found = optimize(graph("tiny_rescnn"), hardware, 4, evals=300)
    used = [[core["x"], core["y"]] for core in table(core_table, found) if core["peak_memory_bytes"]]
    assert len(used) > 4 and not any(core in dead for core in used)
    assert replays(found)


@pytest.mark.parametrize("objective", ["latency", "energy"])
def test_a_repair_moves_only_the_dead_cores_work(objective):
    old = optimize(graph("tiny_unet"), chip(), 4, objective=objective, evals=300)
    before = table(core_table, old)
    dead = max(before, key=lambda core: core["macs"])
    damaged = chip("tile16", f"faults.cores=[[{dead['x']}, {dead['y']}]]")
    new = optimize(graph("tiny_unet"), damaged, 4, start=old.context, evals=300)
    changed = [now for was, now in zip(before, table(core_table, new), strict=True) if was["macs"] != now["macs"]]
    assert len(changed) == 2 and sorted(core["alive"] for core in changed) == [False, True]
    assert new.context.mapping.root == old.context.mapping.root
    assert replays(new)


@pytest.mark.parametrize("dram", ["1 GiB", "0"])
def test_the_tolerance_objective_gives_every_core_a_spare(dram):
    found = optimize(graph("tiny_rescnn"), chip("tile16", f"dram.capacity={dram}"), objective="tolerance", evals=20)
    assert found.metrics.fault_tolerance == 1 and found.metrics.macs >= 2 * found.context.graph.macs


def test_a_warm_run_fetches_no_weights_that_fit():
    found = optimize(graph("resnet18"), chip(), warm=True, flow="rule")
    assert found.metrics.legal and found.metrics.dram_bytes < found.context.graph.weight_elements / 20
