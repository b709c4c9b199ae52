"""The search on boards, on unlike cores and with shared buffers."""

from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings

from mapper import optimize
from mapper.passes.cores import core_orders
from mapper.planning.balance import balanced
from mapper.planning.parts import smaller_problems
from simulator import Context, StmapError, load_chip, load_graph
from simulator.context import cost_model
from simulator.errors import InfeasibleError
from simulator.msl import run_script
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.problem import Problem
from tests.replay.cases import random_chip, two_conv, verified
from tests.strategies import randoms

DATA = Path(__file__).parents[1] / "data"
GRAPH = load_graph(DATA / "tiny_rescnn.onnx")
BOARD = (
    "levels.0.dram={capacity: 1 GiB, bandwidth: 4 GB/s, energy: 50 pJ/B, ports: [west]}",
    "levels.1={name: chip, grid: [2, 2], topology: mesh, bandwidth: 0.1 GB/s, latency: 9, energy: 0, multicast: yes}",
)


def fastest(*overrides, batch=1, **options):
    chip = load_chip(DATA / "pair.yaml", overrides)
    return optimize(GRAPH, chip, batch=batch, objective="latency", evals=150, **options).context


@pytest.mark.parametrize(("batch", "parts"), [(1, {(2, 1), (4, 1)}), (6, {(2, 3), (4, 2)}), (8, {(2, 4), (4, 2)})])
def test_a_board_is_cut_into_as_many_parts_as_divide_the_batch(batch, parts):
    found = smaller_problems(Problem(GRAPH, load_chip(DATA / "pair.yaml", BOARD), batch), None)
    assert {(part.board.chip.cores, part.copies) for part in found} == parts


def test_four_chips_do_four_times_the_batch_in_the_time_of_one(tmp_path):
    one, four = fastest(batch=2), fastest(*BOARD, batch=8)
    assert four.evaluate().latency_cycles <= 1.03 * one.evaluate().latency_cycles
    four.save(tmp_path)
    rebuilt = Context(GRAPH, four.chip, 8)
    run_script(rebuilt, tmp_path / "mapping.msl")
    assert rebuilt.mapping == four.mapping


def test_no_copy_uses_a_dead_core():
    ctx = fastest(*BOARD, "faults.cores=[[3, 1]]", batch=4, flow="rule")
    assert verified(ctx).problems == []


def test_weights_that_fit_no_one_dram_are_spread_over_several():
    whole = sum(tensor.elements for tensor in GRAPH.tensors.values() if tensor.role != "activation")
    assert fastest(*BOARD, f"levels.0.dram.capacity={whole * 4 // 5}").evaluate().legal
    with pytest.raises(InfeasibleError, match="give it more DRAM"):
        fastest(*BOARD, "levels.0.dram.capacity=16")


@pytest.mark.parametrize("loop", ["y", "k"])
def test_a_balanced_split_is_the_quickest_of_all_cuts(loop):
    ctx = two_conv("levels.0.grid=[3,1]", "kinds.little={at: [[2, 0]], array: [{size: 4, over: [k, c]}]}")
    model = cost_model(ctx)

    def cycles(sizes):
        ctx.split("a", **{loop: sizes})
        return model.evaluate(ctx.mapping).costs["a"].busy_cycles().max()

    ((_, sizes),) = balanced(model, "a", IterationSlice((), 1), ((loop, 3),), ctx.chip.live_cores)
    assert cycles(sizes) == min(cycles(cut) for cut in product(range(1, 7), repeat=3) if sum(cut) == 8)


def test_a_slower_core_still_adds_speed():
    kinds = "kinds.little={at: [[1, 0]], array: [{size: 4, over: [c]}, {size: 4, over: [k]}]}"
    alone, helped = (fastest(chip, batch=6).evaluate().latency_cycles for chip in ("levels.0.grid=[1,1]", kinds))
    assert alone / helped > 1.3


def test_a_shared_buffer_takes_the_traffic_that_small_cores_would_send_to_dram():
    buffer = "levels.0.sram={size: 64 KiB, bandwidth: 16 B/cycle, energy: 3 pJ/B, ports: [west]}"
    bare, buffered = (fastest("core.sram=1 KiB", *more).evaluate() for more in ((), [buffer]))
    assert buffered.legal
    assert buffered.dram_bytes < bare.dram_bytes / 2


def test_a_task_that_no_kind_has_room_for_is_named():
    with pytest.raises(
        InfeasibleError, match=r"task '.+' lacks .* no kind of core has more than 24; try --set kinds\.big"
    ):
        fastest("core.sram=16", "kinds.big={at: [[0, 0]], sram: 24}")


@settings(max_examples=12)
@given(randoms)
def test_a_searched_mapping_of_a_random_machine_verifies(rng):
    chip = random_chip(rng)
    ctx = optimize(GRAPH, chip, batch=rng.choice([1, 4]), evals=60, seed=rng.randrange(9)).context
    assert verified(ctx).problems == []
    assert ctx.evaluate().latency_cycles >= ctx.evaluate().latency_bound_cycles


@pytest.mark.parametrize(("width", "height"), [(4, 4), (4, 2), (2, 8), (5, 3)])
def test_one_order_of_cores_is_the_default_order_of_the_transposed_grid(width, height):
    chip, mirror = (load_chip("tile16", {"levels.0.grid": grid}) for grid in ([width, height], [height, width]))
    assert tuple(chip.core_at(*mirror.position(core)[::-1]) for core in mirror.live_cores) in core_orders(chip)


@pytest.mark.parametrize(
    "overrides",
    [
        ["levels.0.grid=[4,1]", "kinds.vector={at: [[1, 0], [3, 0]], array: []}"],
        ["levels.0.grid=[3,1]", *BOARD, "kinds.vector={at: [[1, 0]], array: []}"],
    ],
    ids=["kind", "dram"],
)
def test_a_dead_cores_work_moves_to_a_core_like_it(overrides, tmp_path):
    ctx = two_conv(*overrides)
    ctx.bind({0: (2, 0)})
    ctx.save(tmp_path)
    moved = Context.load(tmp_path, overrides=["faults.cores=[[2, 0]]"])
    assert moved.chip.position(moved.mapping.binding[0]) == (0, 0)


@pytest.mark.parametrize(
    ("dead", "remedy"), [("[]", r"add [\d,]+ cores of the kind that has 2$"), ("[[1, 0]]", "that has any is dead")]
)
def test_a_lack_of_crossbars_asks_for_the_kind_that_has_them(dead, remedy):
    kinds = "kinds.analog={at: [[1, 0]], crossbar: {arrays: 2, rows: 4, columns: 4, cycles: 10}}"
    with pytest.raises(InfeasibleError, match=remedy):
        fastest(kinds, f"faults.cores={dead}")


def test_a_misspelt_kind_is_refused_with_the_right_name():
    with pytest.raises(StmapError, match=r"kinds\.litle: lacks at; .* did you mean 'little'"):
        load_chip(DATA / "v2" / "board.yaml", ["kinds.litle.sram=1 KiB"])
