"""Figures worked by hand, for a layer of 8 neurons with 4 inputs and a loop, split over two cores."""

import json

import nir
import numpy as np
import pytest

from mapper import optimize
from simulator import Context, StmapError, load_chip, load_graph
from simulator.context import cost_model
from simulator.cost.capacities import static_use
from tests.replay.cases import verified
from tests.spiking.networks import integrate_and_fire, pair, ring, save, sink, source


def halves(folder, *overrides, batch=1, **options):
    ctx = Context(load_graph(ring(folder), **options), pair(*overrides), batch)
    ctx.split("*", k=2)
    return ctx


def test_each_timestep_does_the_same_work(tmp_path):
    metrics = halves(tmp_path, timesteps=10).evaluate()
    assert metrics.macs == 10 * (8 * 4 + 8 * 8)
    assert metrics.dram_bytes == 10 * (4 + 8)
    # The input goes to the far core, half of the output comes back, and the halves trade their last spikes.
    assert metrics.noc_byte_hops == 10 * (4 + 4 + 8)
    assert metrics.latency_cycles == 10 * halves(tmp_path, timesteps=1).evaluate().latency_cycles


def test_state_is_pinned_and_grows_with_the_batch_but_not_with_time(tmp_path):
    def lasting(ctx):
        buffers = cost_model(ctx).addresses(ctx.mapping).buffers
        own = (b for b in buffers if b.use in ("state", "carried"))
        return {b.use: (b.first_phase, b.last_phase, b.sizes.tolist()) for b in own}

    short, long = (halves(tmp_path, "core.alignment=1", timesteps=count) for count in (1, 10_000))
    assert lasting(long) == {"state": (0, 1, [16, 16]), "carried": (0, 1, [4, 4])}
    assert short.evaluate().peak_memory_bytes == long.evaluate().peak_memory_bytes
    assert lasting(halves(tmp_path, "core.alignment=1", batch=3))["state"] == (0, 1, [48, 48])


def test_traffic_and_synaptic_events_follow_each_layer_s_rate(tmp_path):
    metrics = halves(tmp_path, timesteps=100, rate={"*": 0.5, "cells": 0.1}).evaluate()
    assert metrics.macs == 100 * (32 * 0.5 + 64 * 0.1)
    assert metrics.dram_bytes == 100 * (4 * 0.5 + 8 * 0.1)
    assert metrics.noc_byte_hops == 100 * (4 * 0.5 + 12 * 0.1)
    assert metrics.peak_memory_bytes == halves(tmp_path).evaluate().peak_memory_bytes


def test_energy_counts_events_updates_and_spikes(tmp_path):
    units = "energy={mac: 1 pJ, neuron: 10 pJ, spike: 100 pJ, vector: 0, sram_read: 0, sram_write: 0, static: 0}"
    ctx = halves(tmp_path, units, "dram.energy=0", "levels.0.energy=0", timesteps=2, rate=0.25)
    assert ctx.evaluate().energy_pj == 2 * (96 * 0.25 + 8 * 10 + 8 * 0.25 * 100)
    assert ctx.evaluate(core=0).energy_pj + ctx.evaluate(core=1).energy_pj == ctx.evaluate().energy_pj
    assert ctx.evaluate().energy_bound_pj == pytest.approx(ctx.evaluate().energy_pj)


@pytest.mark.parametrize(("event_driven", "cycles"), [(False, 32), (True, 8)])
def test_only_an_event_driven_core_saves_time(tmp_path, event_driven, cycles):
    slow = "core.array=[{size: 1, over: [c]}]", "core.vector_lanes=1", f"core.event_driven={event_driven}"
    assert halves(tmp_path, *slow, timesteps=1, rate=0.25).evaluate("back").latency_cycles == cycles


def test_too_many_neurons_are_a_violation_that_search_sees(tmp_path):
    ctx = Context(load_graph(ring(tmp_path)), pair("core.neurons=5"))
    assert ctx.evaluate().overflow_bytes > 0
    assert ctx.evaluate(core=0).overflow_bytes == ctx.evaluate("cells").overflow_bytes == ctx.evaluate().overflow_bytes
    assert [str(v) for v in ctx.evaluate().violations] == [
        "core [0, 0] lacks 3 of its neurons: it has 5 and needs 8 (cells 8)"
    ]
    ctx.split("cells", c=2)
    assert not ctx.evaluate().legal
    ctx.split("cells", k=2)
    assert ctx.evaluate().legal
    [neurons] = static_use(cost_model(ctx).problem, ctx.graph.by_name["cells"], {"k": np.array([8, 4])})
    assert neurons.tolist() == [8, 4]


def two_convolutions(folder):
    weight = np.random.default_rng(0).normal(size=(4, 4, 3, 3))
    convolution = nir.Conv2d((8, 8), weight, 1, 1, 1, 1, np.zeros(4))
    cells = integrate_and_fire(4, 8, 8)
    nodes = {"in": source(4, 8, 8), "wa": convolution, "a": cells, "wb": convolution, "b": cells, "out": sink(4, 8, 8)}
    return load_graph(save(folder, nodes), timesteps=3)


def test_bands_would_update_a_neuron_twice(tmp_path):
    ctx = Context(two_convolutions(tmp_path), pair())
    ctx.fuse("a", "b", name="both")
    with pytest.raises(StmapError, match="'a' has state"):
        ctx.steps("both", y=2)


@pytest.mark.parametrize("chip", ["loihi-like", "tile16"])
def test_the_mapper_fills_cores_up_to_their_neuron_limit(tmp_path, chip):
    grid = ["levels.1.grid=[2, 2]"] if chip == "loihi-like" else []
    result = optimize(two_convolutions(tmp_path), load_chip(chip, [*grid, "core.neurons=64"]), 2, evals=60)
    assert result.metrics.legal
    assert result.metrics.cores_used == 16
    assert verified(result.context).problems == []


def test_a_chip_with_too_few_neurons_is_refused_at_once(tmp_path):
    with pytest.raises(StmapError, match=r"lacks 312 neurons.*give it 6 cores"):
        optimize(two_convolutions(tmp_path), pair("core.neurons=100"))


def test_a_saved_mapping_with_a_stray_carrier_is_refused(tmp_path):
    halves(tmp_path).save(tmp_path / "out")
    file = tmp_path / "out" / "mapping.json"
    data = json.loads(file.read_text())
    data["graph"]["carriers"]["cells.previous"] = "nobody"
    file.write_text(json.dumps(data))
    with pytest.raises(StmapError, match=r"damaged: the carried tensor 'cells\.previous'"):
        Context.load(file)
