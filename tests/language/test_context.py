import pickle
import random

import pytest

from simulator import StmapError
from simulator.msl import run_script
from tests.language.walks import DATA, attempt, cores_in_use, new_context, random_call, restarted, walked


@pytest.fixture
def example():
    run_script(context := new_context(), DATA / "two_conv.msl")
    return context


@pytest.mark.parametrize("seed", range(10))
def test_a_fork_and_a_pickle_answer_as_their_parent_does(seed):
    parent, rng = walked(seed, 30), random.Random(seed)
    twins = parent.fork(), pickle.loads(pickle.dumps(parent))
    for _ in range(30):
        call, before = random_call(parent, rng), parent.mapping
        attempt(parent, call)
        for twin in twins:
            assert twin.mapping == before
            attempt(twin, call)
            assert twin.mapping == parent.mapping and hash(twin.mapping) == hash(parent.mapping)
            assert twin.evaluate() == parent.evaluate()


def test_a_long_history_survives_pickling():
    context = new_context()
    for count in range(3000):
        context.tile("a", k=1 + count % 8)
    context.undo()
    twin = pickle.loads(pickle.dumps(context))
    twin.redo()
    for _ in range(3000):
        twin.undo()
    assert twin.mapping == restarted(context).mapping


def test_history(example):
    start = example.mapping
    example.checkpoint("start")
    example.tile("*", k=2)
    tiled, fork = example.mapping, example.fork()
    fork.checkpoint("forked")
    example.rollback("start")
    assert example.mapping == start
    example.undo()
    assert example.mapping == tiled
    example.undo()
    example.split("a")
    with pytest.raises(StmapError, match="nothing to redo"):
        example.redo()
    with pytest.raises(StmapError, match="no checkpoint 'forked'"):
        example.rollback("forked")
    assert fork.mapping == tiled


def test_parts_of_the_worked_example(example):
    a, b, both = map(example.evaluate, ("a", "b", "both"))
    assert (a.latency_cycles, a.dram_bytes, a.noc_byte_hops) == (576, 640 + 576, 320 + 576)
    assert (b.latency_cycles, b.dram_bytes, b.noc_byte_hops) == (576, 576 + 512, 128 + 576 + 256)
    assert both == example.evaluate("*") == example.evaluate()
    far = example.evaluate(core=[1, 0])
    assert far == example.evaluate(core=1)
    assert (far.macs, far.latency_cycles, far.noc_byte_hops, far.cores_used) == (36_864, 1152, 320 + 2 * 576 + 64, 1)
    with pytest.raises(StmapError, match="one at a time"):
        example.evaluate("a", core=0)


@pytest.mark.parametrize("seed", range(20))
def test_segments_and_cores_add_up_to_the_whole(seed):
    context = walked(seed)
    mapping, whole = context.mapping, context.evaluate()
    segments = [context.evaluate(node.name) for node in mapping.root.children]
    for figure in ("macs", "dram_bytes", "noc_byte_hops", "latency_cycles", "energy_pj"):
        total = sum(getattr(segment, figure) for segment in segments)
        assert total == pytest.approx(getattr(whole, figure), rel=1e-3, abs=len(segments))
    assert max(segment.peak_memory_bytes for segment in segments) <= whole.peak_memory_bytes
    cores = [context.evaluate(core=core) for core in cores_in_use(context)]
    assert sum(core.macs for core in cores) == whole.macs
    assert max(core.peak_memory_bytes for core in cores) == whole.peak_memory_bytes
    for part in (*segments, *cores):
        assert 0 <= part.compute_utilization <= 1 and 0 <= part.fault_tolerance <= 1
        assert part.latency_bound_cycles <= part.latency_cycles and part.energy_bound_pj <= part.energy_pj * 1.000001


def test_a_logical_mapping_may_outgrow_the_chip_and_is_then_folded_onto_it():
    context = new_context()
    with pytest.raises(StmapError, match=r"would need 4 cores, and there are 2; .* unbind"):
        context.split("*", y=4)
    context.unbind()
    context.split("*", y=4)
    assert context.evaluate().cores_used == 4
    with pytest.raises(StmapError, match="no positions"):
        context.evaluate(core=[0, 0])
    context.bind({3: [0, 0]})
    assert [context.locate("a", y=y).position for y in (0, 2, 4, 6)] == [(0, 0), (1, 0), (0, 0), (0, 0)]
    assert context.evaluate(core=0).macs == 3 * context.evaluate(core=1).macs


def test_two_stages_give_what_one_does(example):
    staged = restarted(example)
    staged.unbind()
    run_script(staged, DATA / "two_conv.msl")
    staged.bind()
    assert staged.mapping == example.mapping


@pytest.mark.parametrize("logical", [False, True])
def test_merged_cores_take_turns_and_share_their_memory(example, logical):
    if logical:
        example.unbind()
    apart = example.evaluate()
    example.merge(0, 1)
    merged = example.evaluate()
    assert (merged.cores_used, merged.latency_cycles, merged.macs) == (1, 2 * apart.latency_cycles, apart.macs)
    assert merged.peak_memory_bytes > apart.peak_memory_bytes


def test_a_lock_holds_against_every_route_to_its_task(example):
    example.lock("a")
    locked = example.mapping
    for edit in (
        lambda: example.tile("*", k=2),
        lambda: example.place("both", [1, 0]),
        lambda: example.merge(0, 1),
        lambda: example.bind({0: [1, 0]}),
    ):
        with pytest.raises(StmapError, match=r"'a' is locked.*unlock\('a'\)"):
            edit()
        assert example.mapping is locked
    example.tile("b", k=2)
    example.unlock("both")
    example.tile("a", k=2)
    assert not example.mapping.locks
