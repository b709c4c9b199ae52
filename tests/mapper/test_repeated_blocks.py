"""A repeated block is searched once and copied, on one chip and across several."""

import json
from pathlib import Path

import pytest

from mapper import Flow, optimize
from mapper.cli.summary import summary
from mapper.planning import parts
from simulator import Context, load_chip, load_graph
from simulator.context import cost_model
from simulator.cost.parallelism import parallelism
from simulator.graph import Role
from simulator.graph.repeats import find_repeats, shortened
from simulator.msl import run_script
from simulator.replay.repeats import first_alike
from simulator.replay.timing.run_queue import time_program
from tests.cost.cases import Net, dense_chain
from tests.networks import level
from tests.replay.cases import program_of, verified

DATA = Path(__file__).parents[1] / "data"
SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}


def model(folder, layers=6, family="llama", **run):
    config = {"model_type": family, "num_hidden_layers": layers, "vocab_size": 32, **SIZES}
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2} if family == "mixtral" else {}
    (folder / "config.json").write_text(json.dumps(config | experts))
    return load_graph(folder / "config.json", **run)


def board(bandwidth=8, capacity="1 GiB", chips=2):
    links = level("chip", [chips, 1], "mesh", bandwidth=f"{bandwidth} GB/s")
    dram = {"capacity": capacity, "bandwidth": "4 GB/s", "energy": "50 pJ/B", "ports": ["west"]}
    return load_chip(DATA / "pair.yaml", {"levels.1": links, "levels.0.dram": dram})


def fastest(graph, chip, batch=1):
    return optimize(graph, chip, batch=batch, objective="latency", evals=250).context


def chosen(ctx):
    return parallelism(cost_model(ctx).evaluate(ctx.mapping))


@pytest.fixture(autouse=True)
def _every_problem_counts_as_large(monkeypatch):
    monkeypatch.setattr(parts, "_MOST_PIECES", 0)


@pytest.mark.parametrize("run", [{"prefill": 5}, {"decode": 5}])
def test_the_layers_are_found_and_two_of_them_are_a_model_of_two_layers(run, tmp_path):
    graph, two = model(tmp_path, **run), model(tmp_path, 2, **run)
    repeats = find_repeats(graph)
    assert repeats == (1, 12, 6)
    short = shortened(graph, repeats, 2)
    assert short.macs == two.macs
    assert [len(readers) for readers in short.readers.values()] == [len(readers) for readers in two.readers.values()]


def test_tasks_that_are_alike_are_no_blocks_if_they_reach_further_back():
    assert find_repeats(dense_chain(4, 4, 4, 4, 4)) == (1, 1, 3)  # the first reads an input
    net = Net(4).dense("a", "in", 4).dense("b", "a", 4).dense("c", "b", 4).dense("d", "b", 4).dense("e", "d", 4)
    assert find_repeats(net.graph()) is None


@pytest.mark.parametrize(("family", "run"), [("llama", {"prefill": 40}), ("mixtral", {"decode": 9})])
def test_the_copies_are_timed_once_and_give_what_the_whole_replay_does(family, run, tmp_path):
    graph = model(tmp_path, family=family, **run)
    ctx = fastest(graph, board(), batch=2)
    verdict, whole = verified(ctx, skip_numbers=True), time_program(program_of(ctx))
    assert verdict.problems == []
    assert verdict.latency_cycles == pytest.approx(whole.latency_cycles, abs=2)
    assert len(set(first_alike(cost_model(ctx).problem, ctx.mapping))) < 0.7 * len(ctx.mapping.root.children)
    ctx.save(tmp_path / "out")
    run_script(rebuilt := Context(graph, ctx.chip, 2), tmp_path / "out" / "mapping.msl")
    assert rebuilt.mapping == ctx.mapping


def test_fast_links_give_tensor_parallelism_for_one_token(tmp_path):
    graph = model(tmp_path, decode=9)
    ctx, alone = fastest(graph, board()), fastest(graph, load_chip(DATA / "pair.yaml"))
    assert next(iter(chosen(ctx))) == "tensor"
    assert alone.evaluate().latency_cycles / ctx.evaluate().latency_cycles > 1.7
    assert "tensor" in summary(ctx)
    assert "% full" in summary(ctx)


def test_slow_links_give_data_parallelism_if_each_chip_holds_the_model(tmp_path):
    assert chosen(fastest(model(tmp_path, prefill=32), board(0.01), batch=2)) == {"data": 1.0}


@pytest.mark.parametrize("batch", [1, 4])
def test_and_a_pipeline_if_none_does(batch, tmp_path):
    ctx = fastest(model(tmp_path, prefill=32), board(0.05, "180 kB"), batch)
    assert chosen(ctx) == {"pipeline": 1.0}
    assert verified(ctx, skip_numbers=True).problems == []


def test_splits_are_named_by_the_loop_that_crosses_between_chips(tmp_path):
    ctx = Context(model(tmp_path, 1, "mixtral", prefill=8), board())
    ctx.split("*.experts.*", e=2, y=2)
    ctx.split("*.q_proj", y=2, k=2)
    shares = chosen(ctx)
    assert list(shares) == ["expert", "sequence"]
    assert shares["expert"] == 3 * 8 * 2 * 64 * 128 / ctx.evaluate().macs


def test_a_limit_on_the_whole_guides_the_search_of_its_blocks(tmp_path):
    graph, chip = model(tmp_path, prefill=16), load_chip(DATA / "pair.yaml")
    quick = fastest(graph, chip).evaluate()
    limited = optimize(graph, chip, objective="energy", limits=[f"latency<={1.1 * quick.latency_cycles}"], evals=250)
    assert limited.unmet == ()


def test_a_front_is_searched_on_the_blocks_too(tmp_path):
    sizes = []

    def note_size(search):
        sizes.append(len(search.context.graph.tasks))
        search.budget.evaluations += 50

    flow = Flow(Flow.named("rule").first, [(note_size, 1)])
    result = optimize(model(tmp_path, prefill=16), board(), pareto="latency,energy", flow=flow, evals=1000)
    assert result.pareto
    assert len(sizes) > 5
    assert set(sizes) == {len(model(tmp_path, 2, prefill=16).tasks)}


def test_a_pipeline_has_enough_stages_for_its_fullest_one(tmp_path):
    # Two chips hold the bytes of five layers, but one cannot hold three layers.
    graph = model(tmp_path, 5, decode=1)
    problem = cost_model(Context(graph, board())).problem
    weights = sum(problem.sample_bytes(name) for name, info in graph.tensors.items() if info.role is Role.WEIGHT)
    chip = board(0.01, f"{int(0.55 * weights)} B", chips=3)
    result = optimize(graph, chip, flow="rule")
    assert result.metrics.legal
    assert chosen(result.context) == {"pipeline": 1.0}


def test_a_limit_below_the_static_power_is_ruled_out(tmp_path):
    chip = load_chip(DATA / "pair.yaml", {"energy.static": "1 W"})
    limit = f"power<={len(chip.live_cores) - 0.5}W"
    result = optimize(model(tmp_path, decode=1), chip, limits=[limit], evals=5000)
    assert result.unmet[0].endswith("relax it")
    assert result.evaluations < 5000
