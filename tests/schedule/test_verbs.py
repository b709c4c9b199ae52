"""What each verb does, as show() prints it."""

from textwrap import dedent

import numpy as np
import pytest

from simulator import Context
from tests.cost.cases import BRANCHES, chip, dense_chain


@pytest.fixture
def ctx():
    return Context(dense_chain(8, 8, 8, 8), chip("levels.0.grid=[4,4]"), batch=4)


@pytest.fixture
def branches():
    return Context(BRANCHES.graph(), chip("levels.0.grid=[4,4]"), batch=4)


@pytest.fixture
def shows(capsys):
    def check(ctx, text, target=None):
        ctx.show(target)
        assert capsys.readouterr().out.replace("; stream weights", "").strip() == dedent(text).strip()

    return check


def positions(ctx, task):
    return [ctx.chip.position(ctx.mapping.binding[core]) for core in ctx.mapping.leaf(task).cores]


def test_a_new_context_runs_each_task_whole_on_core_0(ctx, shows):
    shows(ctx, "a: spill; core 0\nb: spill; core 0\nc: spill; core 0")
    assert positions(ctx, "a") == [(0, 0)]
    without_dram = Context(dense_chain(8, 8, 8), chip("dram.capacity=0"))
    shows(without_dram, "a: keep; pin weights; core 0\nb: spill; pin weights; core 0")


def test_split_replaces_the_last_split(ctx, shows):
    start = ctx.mapping
    ctx.split("a", n=2, k=[3, 5])
    shows(ctx, "a: split n=2 k=[3, 5]; spill; cores 0-3", "a")
    ctx.split("a", C=3)
    shows(ctx, "a: split c=3; spill; cores 0-2", "a")
    ctx.split("a", n=[4], k=[8], c=1, y=1)
    assert ctx.mapping == start


def test_split_takes_the_first_cores_of_a_placed_task_and_grows_from_them(ctx, shows):
    ctx.place("a", [5, 9, 14, 2])
    ctx.split("a", k=3)
    shows(ctx, "a: split k=3; spill; cores 5,9,14", "a")
    ctx.split("a", k=5)
    shows(ctx, "a: split k=5; spill; cores 5,9,14-15,0", "a")


def test_tiles_shrink_when_their_piece_does(ctx, shows):
    ctx.tile("a", c=2, k=8)
    shows(ctx, "a: tile c=2 k=8; spill; core 0", "a")
    ctx.split("a", k=3)
    shows(ctx, "a: split k=3; tile c=2 k=3; spill; cores 0-2", "a")


def test_unroll(ctx, shows):
    ctx.unroll("a", None, "k")
    ctx.unroll("b", "lanes")
    ctx.unroll("c", "c", "k")
    ctx.unroll("c")
    shows(ctx, "a: unroll - k; spill; core 0\nb: unroll lanes; spill; core 0\nc: spill; core 0")


def test_store_sets_all_readers_or_one(branches, shows):
    branches.store("a", output="keep")
    shows(branches, "a: keep; core 0", "a")
    branches.store("a", output="spill", reader="b")
    shows(branches, "a: keep for c; core 0", "a")
    branches.store("[bc]", weights="hold")
    shows(branches, "b: spill; hold weights; core 0\nc: spill; hold weights; core 0", "[bc]")


def test_fuse_keeps_inner_tensors_and_ungroup_leaves_them_kept(ctx, shows):
    ctx.place("b", [3])
    ctx.fuse("b", "a")
    shows(ctx, "group1: sequence; cores 0,3\n  a: keep; core 0\n  b: spill; core 3\nc: spill; core 0")
    ctx.steps("group1", n=2)
    ctx.ungroup("group1")
    shows(ctx, "a: keep; core 0\nb: spill; core 3\nc: spill; core 0")


def test_fuse_moves_a_task_between_its_targets_out_of_the_way(branches):
    early = branches.fork()
    early.fuse("a", "c")
    branches.fuse("b", "d")
    assert early.mapping.root.tasks == branches.mapping.root.tasks == ("a", "c", "b", "d")


def test_a_pipeline_packs_its_stages_again_when_one_changes_size(ctx, shows):
    ctx.split("a", k=2)
    ctx.pipeline("*", name="p")
    shows(ctx, "p: pipeline; cores 0-3\n  a: split k=2; keep; cores 0-1\n  b: keep; core 2\n  c: spill; core 3")
    ctx.split("a")
    ctx.split("b", k=4)
    shows(ctx, "p: pipeline; cores 0-5\n  a: keep; core 0\n  b: split k=4; keep; cores 1-4\n  c: spill; core 5")


def test_a_pipeline_leaves_stages_that_are_already_apart(ctx, shows):
    ctx.place("a", [7])
    ctx.pipeline("a", "b", name="p")
    shows(ctx, "p: pipeline; cores 7,0\n  a: keep; core 7\n  b: spill; core 0", "p")


def test_a_task_in_a_fused_stage_draws_on_the_whole_stage(ctx, shows):
    ctx.pipeline("*", name="p")
    ctx.fuse("a", "b", name="stage")
    ctx.split("b", k=2)
    shows(
        ctx,
        """
        p: pipeline; cores 0-2
          stage: sequence; cores 0-1
            a: keep; core 0
            b: split k=2; keep; cores 1,0
          c: spill; core 2
        """,
    )
    ctx.ungroup("stage")
    assert [leaf.cores for leaf in ctx.mapping.root.leaves()] == [(0,), (1, 2), (3,)]


def test_steps_replace_the_last_steps(branches, shows):
    branches.fuse("d", name="g")
    branches.steps("g", n=2, y=3)
    shows(branches, "g: sequence; steps n=2 y=3; core 0\n  d: spill; core 0", "g")
    branches.steps("g", n=4)
    shows(branches, "g: sequence; steps n=4; core 0\n  d: spill; core 0", "g")


def test_copies_of_a_group_grow_with_it(ctx, shows):
    ctx.replicate("c", 3, spare=True)
    shows(ctx, "c: spill; 3 spares; cores 0-2", "c")
    ctx.pipeline("a", "b", name="p")
    ctx.replicate("p", 2)
    shows(ctx, "p: pipeline; 2 copies; cores 0-3\n  a: keep; core 0\n  b: spill; core 1", "p")
    ctx.split("a", k=2)
    shows(ctx, "p: pipeline; 2 copies; cores 0-5\n  a: split k=2; keep; cores 0-1\n  b: spill; core 2", "p")
    ctx.place("p", [8, 9, 10, 4, 5, 6])
    shows(ctx, "p: pipeline; 2 copies; cores 8-10,4-6\n  a: split k=2; keep; cores 8-9\n  b: spill; core 10", "p")


def test_reorder(branches, shows):
    branches.reorder("c", "b")
    shows(branches, "a: spill; core 0\nc: spill; core 0\nb: spill; core 0\nd: spill; core 0")


def test_place_bind_and_merge(ctx):
    ctx.split("a", k=2)
    ctx.place("a", [[3, 1], [0, 2]])
    assert positions(ctx, "a") == [(3, 1), (0, 2)]
    first, second = ctx.mapping.leaf("a").cores
    ctx.bind({first: [2, 2]})
    assert positions(ctx, "a") == [(2, 2), (0, 2)]
    ctx.merge(first, second)
    assert positions(ctx, "a") == [(2, 2), (2, 2)]
    ctx.place("b", [[3, 1]])  # no logical core is bound there any more
    assert positions(ctx, "b") == [(3, 1)]


def test_a_logical_mapping_may_outgrow_the_chip_and_wraps_round_it_when_bound(ctx, shows):
    ctx.unbind()
    ctx.split("a", k=8, n=4)
    ctx.merge(0, 31)
    shows(ctx, "a: split k=8 n=4; spill; cores 0-30,0", "a")
    ctx.bind()
    assert positions(ctx, "a")[16:31] == positions(ctx, "a")[:15]
    assert ctx.evaluate().cores_used == 16


def test_numpy_values_serve_as_numbers_and_lists(ctx):
    twin = Context(ctx.graph, ctx.chip, np.int64(4))
    twin.split("a", n=np.int32(2), k=np.array([3, 5]))
    twin.place("a", np.array([[0, 0], [1, 1], [2, 2], [3, 3]]))
    ctx.split("a", n=2, k=[3, 5])
    ctx.place("a", [[0, 0], [1, 1], [2, 2], [3, 3]])
    assert (twin.mapping, twin.evaluate()) == (ctx.mapping, ctx.evaluate())


def test_a_pipeline_is_packed_round_a_locked_stage(ctx, shows):
    ctx.pipeline("*", name="p")
    ctx.lock("b")
    ctx.split("a", k=2)
    shows(
        ctx,
        """
        p: pipeline; cores 0,2,1,3
          a: split k=2; keep; cores 0,2
          b: keep; core 1; locked
          c: spill; core 3
        """,
    )


def test_a_locked_task_joins_a_group_unchanged(ctx, shows):
    ctx.lock("b")
    ctx.pipeline("*", name="p")
    shows(ctx, "p: pipeline; cores 1,0,2\n  a: keep; core 1\n  b: spill; core 0; locked\n  c: spill; core 2")


def test_a_logical_mapping_with_locks_can_be_bound(ctx):
    ctx.unbind()
    ctx.lock("a")
    ctx.bind()
    assert positions(ctx, "a") == [(0, 0)]


def test_history_goes_a_verb_at_a_time(ctx):
    start = ctx.mapping
    ctx.checkpoint("start")
    ctx.split("*", k=2)
    fork, split = ctx.fork(), ctx.mapping
    ctx.undo()
    assert (ctx.mapping, fork.mapping) == (start, split)
    ctx.redo()
    ctx.rollback("start")
    assert ctx.mapping == start
    ctx.undo()
    assert ctx.mapping == split != start
