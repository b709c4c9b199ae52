from itertools import permutations, product

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.chains import conv_chain
from mapper import Decision, Flow, optimize
from mapper.passes.flows import FLOWS
from simulator import Context, StmapError, load_graph
from simulator.errors import InfeasibleError
from simulator.schedule.nodes import Group, Order
from tests.mapper.problems import CRAMPED, PAIR, TINY, chip, edp, graph, replays


@pytest.mark.parametrize("model", TINY)
def test_the_search_beats_the_rules_on_a_cramped_chip_and_its_result_replays(model):
    rule, found = (optimize(graph(model), chip(CRAMPED), 2, flow=flow, evals=200) for flow in ("rule", "auto"))
    assert rule.metrics.legal and found.metrics.legal
    assert edp(found.metrics) < edp(rule.metrics)
    assert found.metrics.latency_bound_cycles <= found.metrics.latency_cycles
    assert replays(found)


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("dram", ["1 GiB", "0"])
def test_every_flow_gives_a_legal_mapping(flow, dram):
    found = optimize(graph("tiny_rescnn"), chip("tile16", f"dram.capacity={dram}"), 4, flow=flow, evals=100)
    assert found.metrics.legal
    assert replays(found, skip_numbers=True)


def test_flows_keep_their_shapes():
    def segments(flow):
        return optimize(graph("tiny_rescnn"), chip(), 16, flow=flow, evals=100).context.mapping.root.children

    assert not any(isinstance(segment, Group) for segment in segments("sequential"))
    assert any(isinstance(segment, Group) and segment.order is Order.PIPELINE for segment in segments("pipelined"))


@settings(max_examples=25)
@given(
    model=st.sampled_from(TINY),
    sram=st.sampled_from([1536, 3000, 16384, 2**20]),
    grid=st.sampled_from([[1, 1], [3, 1], [3, 2], [5, 3]]),
    batch=st.sampled_from([1, 3, 8]),
    overlap=st.booleans(),
)
def test_with_dram_the_rules_always_find_a_legal_mapping(model, sram, grid, batch, overlap):
    hardware = chip("tile16", f"core.sram={sram}", f"levels.0.grid={grid}", f"core.overlap={overlap}")
    assert optimize(graph(model), hardware, batch, flow="rule").metrics.legal


def all_mappings(context):
    """Every split, numbering, placement, residence and grouping of two tasks on two cores."""
    loops = ["k", "c", "y", "x", *["n"] * (context.batch > 1)]
    layouts = [({}, [0]), ({}, [1]), *(({loop: 2}, list(cores)) for loop in loops for cores in permutations((0, 1)))]
    groupings = [(None, 1, 1), *product(("fuse", "pipeline"), {1, context.batch}, (1, 2, 4))]
    homes = list(product(("keep", "spill"), ("stream", "hold"), ("stream", "hold")))
    for first, second, (verb, steps, bands) in product(layouts, layouts, groupings):
        shaped = context.fork()
        try:
            if verb:
                getattr(shaped, verb)("a", "b", name="both")
                shaped.steps("both", n=steps, y=bands)
            for task, (parts, _) in (("a", first), ("b", second)):
                shaped.split(task, **parts)
            shaped.place("a", first[1])
            shaped.place("b", second[1])
        except StmapError:
            continue
        for output, weights_a, weights_b in homes:
            trial = shaped.fork()
            trial.store("a", output=output, weights=weights_a)
            trial.store("b", weights=weights_b)
            yield trial.evaluate()


@pytest.mark.parametrize(
    ("batch", "overrides"),
    [(1, ()), (2, ()), (1, ("core.overlap=false",)), (1, ("dram.bandwidth=1 GB/s",)), (2, ("core.sram=2 KiB",))],
)
def test_auto_finds_the_optimum_of_problems_small_enough_to_enumerate(batch, overrides):
    problem = graph("two_conv"), chip(PAIR, *overrides), batch
    fitting = [metrics for metrics in all_mappings(Context(*problem)) if not metrics.overflow_bytes]
    assert len(fitting) > 500
    for objective, figure in (("edp", edp), ("energy", lambda m: m.energy_pj), ("latency", lambda m: m.latency_cycles)):
        found = optimize(*problem, objective=objective, evals=600).metrics
        assert figure(found) <= min(map(figure, fitting)) * (1 + 1e-9), objective


def test_an_image_too_large_for_the_cores_runs_in_bands_and_stays_out_of_dram(tmp_path):
    onnx.save(conv_chain([1, 32, 32, 1], 256), tmp_path / "image.onnx")
    found = optimize(load_graph(tmp_path / "image.onnx"), chip("tile16", "core.sram=64 KiB"), evals=300)
    assert any(isinstance(node, Group) and node.bands > 1 for node in found.context.mapping.root.children)
    assert found.metrics.dram_bytes < 2 * (2 * 256 * 256)
    assert replays(found, skip_numbers=True)


def test_a_task_that_cannot_fit_is_named_with_the_bytes_that_it_lacks():
    with pytest.raises(InfeasibleError, match=r"task 'a' lacks 24 bytes.*--set core\.sram"):
        optimize(graph("two_conv"), chip(PAIR, "core.sram=16"))


def test_locked_decisions_survive_the_search():
    context = Context(graph("tiny_rescnn"), chip(), 4)
    first, second, third = (task.name for task in context.graph.tasks[1:4])
    context.split(first, y=3)
    context.fuse(second, third, name="mine")
    context.steps("mine", n=2)
    context.lock(first)
    context.lock("mine")
    found = optimize(context.graph, context.chip, 4, start=context, evals=400)
    assert all(found.context.mapping.node(name) == context.mapping.node(name) for name in (first, "mine"))
    assert found.metrics.legal and edp(found.metrics) < edp(context.evaluate()) / 2


def test_a_start_is_never_made_worse():
    good = optimize(graph("tiny_rescnn"), chip(), 4, evals=1500)
    again = optimize(graph("tiny_rescnn"), chip(), 4, start=good.context, evals=20, seed=1)
    assert edp(again.metrics) <= edp(good.metrics)


def test_a_start_of_another_model_is_refused():
    with pytest.raises(StmapError, match="another model"):
        optimize(graph("tiny_mlp"), chip(), start=Context(graph("two_conv"), chip()))


def test_a_module_that_only_proposes_nonsense_does_not_end_the_search():
    def nonsense(search):
        search.explore([Decision("too many", 3, lambda context, option: context.split("a", y=99 + option))])

    flow = Flow(FLOWS["rule"].first, [(nonsense, 0.5), *FLOWS["auto"].rounds])
    found = optimize(graph("two_conv"), chip(PAIR), flow=flow, evals=100)
    assert found.metrics.legal and found.evaluations >= 100
