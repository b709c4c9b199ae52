"""What holds after any sequence of verbs."""

import numpy as np
import pytest
from hypothesis import given, settings

from simulator import Context, StmapError
from simulator.context import cost_model
from simulator.schedule import rules
from simulator.schedule.bands import band_rows
from simulator.schedule.iterations import ParentContext
from simulator.schedule.nodes import Leaf, Order
from simulator.schedule.pieces import pieces, tiles
from tests.cost.cases import BRANCHES, Net, chip, contexts
from tests.strategies import SHAPING, VERBS, edit_at_random, random_edit, randoms


def mappings_on_the_way(ctx, rng, verbs):
    for _ in range(50):
        before = ctx.mapping
        try:
            random_edit(ctx, rng, verbs)()
        except StmapError:
            assert ctx.mapping is before
        else:
            yield ctx.mapping


def assert_apart(node):
    if isinstance(node, Leaf):
        assert len(node.used_cores) == node.pieces * node.copies
        return
    assert len(node.used_cores) == len(node.first_copy_cores) * node.copies
    if node.order is Order.PIPELINE:
        assert len(node.first_copy_cores) == sum(len(child.used_cores) for child in node.children)
    for child in node.children:
        assert_apart(child)


@settings(max_examples=150)
@given(contexts(), randoms)
def test_every_mapping_is_well_formed(ctx, rng):
    for mapping in mappings_on_the_way(ctx, rng, (*VERBS, "unbind", "lock")):
        rules.check_mapping(cost_model(ctx).problem, mapping)


@settings(max_examples=250)
@given(contexts(), randoms)
def test_pieces_stages_and_copies_have_cores_of_their_own_unless_placed(ctx, rng):
    for mapping in mappings_on_the_way(ctx, rng, (*SHAPING, *rng.choice([[], ["unbind"], ["lock"]]))):
        assert_apart(mapping.root)


@settings(max_examples=100)
@given(contexts(), randoms)
def test_a_lock_holds_the_decisions_and_the_cores(ctx, rng):
    name = rng.choice(list(edit_at_random(ctx, rng, 15).mapping.root.child_with))
    ctx.lock(name)
    node, binding = ctx.mapping.node(name), ctx.mapping.binding
    for mapping in mappings_on_the_way(ctx, rng, VERBS):
        assert mapping.node(name) == node
        assert all(mapping.binding[core] == binding[core] for core in node.used_cores)


@settings(max_examples=100)
@given(contexts(), randoms)
def test_the_tiles_cover_each_point_once_and_only_bands_repeat_any(ctx, rng):
    for placed in ParentContext(ctx.graph, ctx.batch).placed_leaves(edit_at_random(ctx, rng, 40).mapping.root):
        task, iterations = ctx.graph.by_name[placed.leaf.name], placed.iterations
        visits = np.zeros((ctx.batch, *task.loops.values()), int)
        runs = [(first, band) for first in iterations.step_starts() for band in range(len(iterations.rows or [0]))]
        for piece in (piece for run in runs for piece in pieces(task, placed, *run)):
            for tile in tiles(task, placed.leaf, piece.box) if all(piece.box.values()) and not piece.spare else ():
                visits[tuple(slice(span.start, span.stop) for span in tile.values())] += 1
        assert visits.min() >= 1
        assert visits.max() == 1 or iterations.inner


@settings(max_examples=50)
@given(contexts(), randoms)
def test_undoing_everything_returns_to_the_start(ctx, rng):
    start, seen = ctx.mapping, list(mappings_on_the_way(ctx, rng, VERBS))
    for mapping in reversed(seen):
        assert ctx.mapping == mapping
        ctx.undo()
    assert ctx.mapping == start


def test_equal_decisions_give_equal_mappings_and_an_edit_shares_what_it_leaves():
    one = Context(BRANCHES.graph(), chip(), 2)
    other, start = one.fork(), one.mapping
    one.split("b", y=2)
    assert one.mapping.node("c") is start.node("c")
    one.fuse("a", "b", name="g")
    other.fuse("a", "b", name="g")
    other.split("b", y=2)
    assert len({one.mapping, other.mapping, start}) == 2


def test_bands_derive_their_rows_backwards_and_compute_the_rows_that_a_stride_skips():
    windows = Net(2, 8, 2).conv("a", "in", 2).conv("b", "a", 2, 5).conv("c", "b", 2).graph()
    assert band_rows(windows, ("a", "b", "c"), 2) == {
        "c": ((0, 4), (4, 8)),
        "b": ((0, 5), (3, 8)),
        "a": ((0, 7), (1, 8)),
    }
    strided = Net(2, 8, 2).conv("a", "in", 2).conv("b", "a", 2, 1, 2).graph()
    assert band_rows(strided, ("a", "b"), 2)["a"] == ((0, 3), (3, 8))


def test_bands_are_refused_where_a_row_needs_all_rows():
    with pytest.raises(StmapError, match="each row of 'b' needs all rows of 'a'; end the group before it"):
        band_rows(Net(4).lookup("a", 3).scores("b", "a").graph(), ("a", "b"), 2)


DAMAGE = {
    "does not hold each task": lambda m, a, *rest: m.but(root=m.root.but(children=rest)),
    "would run before": lambda m, a, *rest: m.but(root=m.root.but(children=(*rest, a))),
    "fewer cores than pieces": lambda m, a, *rest: m.but(root=m.root.with_child(0, a.but(split=(("y", 2),)))),
    "uses 3 cores, and there are 2": lambda m, a, *rest: m.but(root=m.root.with_child(0, a.but(cores=(2,)))),
    "'d' does not read 'a'": lambda m, a, *rest: m.but(root=m.root.with_child(0, a.but(keep=frozenset("d")))),
    "does not have alive": lambda m, *_: m.but(binding=(0, 2)),
    "locks one that it does not have": lambda m, *_: m.but(locks=frozenset("e")),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_the_checker_finds_damage(message):
    ctx = Context(BRANCHES.graph(), chip())
    with pytest.raises(StmapError, match=message):
        rules.check_mapping(cost_model(ctx).problem, DAMAGE[message](ctx.mapping, *ctx.mapping.root.children))
