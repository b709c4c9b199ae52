"""A refused edit says why and what to do, and changes nothing."""

import re
from contextlib import suppress

import numpy as np
import pytest

from simulator import Context, StmapError
from simulator.context import cost_model
from simulator.schedule import rules
from simulator.schedule.group_edits import MAX_DEPTH
from tests.cost.cases import BRANCHES, SENTENCE, chip

# Each is a script, whose last line is refused, and a part of the message. In BRANCHES, b and c read a, and d both.
REFUSALS = [
    ('split("e", y=2)', "there is no task or group 'e'; choose from a, b, c, d"),
    ('split("c", q=2)', "'c' has no loop 'q'; choose from n, k, y, x, c, r, s"),
    ('split("c", r=3)', "loop r of 'c' cannot be split, as it is a window; split n, k, y, x, c"),
    ('split("c", y=7)', "7 parts are more than the 6 points of loop y in a run of 'c'; split it in 6 at most"),
    ('split("c", y=[2, 3])', "the parts of loop y of 'c' add up to 5; make that 6"),
    ('split("c", y=[6, 0])', "a part of y is 0; give a whole number, at least 1"),
    ('split("c", y=[])', "the list for y is empty or too long; give the sizes of 1 to 8192 parts"),
    ('split("c", y=1.5)', "y is 1.5; give a whole number, at least 1"),
    ('split("c", y=6, x=3)', "would need 18 cores, and there are 15; use fewer parts or copies, or unbind() first"),
    ('split("*", k=4)', "4 parts are more than the 3 points of loop k in a run of 'b'"),
    ('split("c", y=2)\ntile("c", y=4)', "4 tiles are more than the 3 points of loop y in a piece of 'c'; use 3 at"),
    ('tile("c", s=3)', "loop s of 'c' cannot be tiled, as it is a window; tile another"),
    ('unroll("c", "c")', "the array has 2 axes, not 1; give each a loop, or None"),
    ('unroll("c", 4, 8)', '4 is not a loop; give each axis a name in quotes, such as "k", or None'),
    ('unroll("c", "k", "c")', "axis 0 of the array cannot unroll 'k'; choose from c"),
    ('unroll("a", "lanes")', "'a' has no products, so it does not use the array"),
    ('store("a")', 'nothing to set; give output="keep", "share" or "spill"'),
    ('store("a", output="kept")', "output cannot be 'kept'; did you mean 'keep'?"),
    ('store("a", output="keep", reader="d")', "'d' does not read 'a'; choose from b, c"),
    ("fuse()", "no task or group is named; give at least one"),
    ('fuse("a", "b", "d")', "a path leaves the set through 'c' and returns to 'd'; include it"),
    ('fuse("a", "b", name="c")', "the name 'c' is taken; choose another"),
    ('fuse("a", "b", name="g")\nfuse("b", "c")', "'b' is inside the group 'g'; name that group, or ungroup it first"),
    ('split("*", y=4)\npipeline("*", name="p")', "'p' would need 16 cores, and there are 15; use fewer parts"),
    ('steps("a", n=2)', "'a' is not a group; make one with fuse('a', name=...)"),
    ('fuse("a", name="g")\nsteps("g", n=3)', "3 steps of 'g' do not divide its 4 of the batch; use a divisor of 4"),
    ('fuse("*", name="g")\nsteps("g", y=7)', "7 bands are more than the 6 rows of 'd'; use 6 at most"),
    ('fuse("a", "b", name="g")\nsteps("g", y=2)', "'a' is needed outside the group, by 'c'; only the last task's"),
    ('split("a", n=4)\nfuse("a", name="g")\nsteps("g", n=2)', "4 parts are more than the 2 points of loop n"),
    ('fuse("*", name="g")\nsteps("g", y=2)\nsplit("d", y=[1, 2])', "'d' runs in bands, whose heights vary; split"),
    ('fuse("d", name="g")\nsteps("g", y=2)\nfuse("g", name="h")\nsteps("h", y=2)', "bands inside bands; keep one"),
    ('replicate("a", 3)', "3 copies of 'a' do not divide its 4 of the batch; use a divisor of 4, or a larger batch"),
    ('replicate("a", 16, spare=True)', "'a' would need 16 cores, and there are 15"),
    ('replicate("a", 100000000000000000000)', "the number of copies is beyond the limit of 2^48; give a smaller"),
    ('replicate("a", 2, spare=1)', "spare is 1; give True or False"),
    ('ungroup("a")', "'a' is not a group"),
    ('reorder("b", "a")', "'b' would run before 'a', whose output it reads; keep their order"),
    ('fuse("b", "c")\nreorder("c", "b", "d")', "a group keeps 'b' before 'c'; reorder its tasks alone, or ungroup"),
    ('split("a", y=3)\nplace("a", [0, 1])', "'a' needs 3 cores, and 2 are given; list 3"),
    ('fuse("a", name="g")\nplace("g", [0, 1])', "2 cores are given, and 'g' uses 1; list 1, or split it first"),
    ('pipeline("a", "b", name="p")\nreplicate("p", 2)\nplace("p", [0, 0, 1, 2])', "a core twice; give 2 different"),
    ('place("a", [15])', "there is no logical core 15; use 0 to 14"),
    ('place("a", 3)', "the cores are 3; give numbers, as in [0, 1]"),
    ('place("a", [[4, 0]])', "[4, 0] is outside the 4×4 grid of pair; choose from [0, 0] to [3, 3]"),
    ('unbind()\nplace("a", [[0, 0]])', "its cores have no positions; give numbers, or bind() first"),
    ("bind({0: [3, 3]})", "the core at [3, 3] is dead; choose another"),
    ("bind({0: 5})", "5 is not a position; give [x, y]"),
    ("bind({9000: [0, 0]})", "logical core 9000 is beyond the limit of 8192; use a lower number"),
    ("merge(0, 15)", "there is no logical core 15; use 0 to 14"),
    ('lock("a")\ntile("*", y=2)', "'a' is locked; unlock('a') first"),
    ('fuse("a", name="g")\nlock("g")\nungroup("g")', "'g' is locked; unlock('g') first"),
    ('lock("a")\nlock("b")\npipeline("a", "b")', "'b' is locked; unlock('b') first"),
    ('lock("a")\nbind({0: [1, 1]})', "'a' is locked to its cores; unlock('a') first"),
    ("undo()", "there is nothing to undo"),
    ("redo()", "there is nothing to redo"),
    ('checkpoint("first")\nrollback("frist")', "there is no checkpoint 'frist'; did you mean 'first'?"),
]

# In SENTENCE, b is recurrent, c multiplies every row by every other, d is a softmax and e sums rows.
REFUSALS_BY_LOOP_KIND = [
    ('split("b", y=2)', "loop y of 'b' cannot be split, as its points run in order; split n, k, c"),
    ('split("d", k=2)', "loop k of 'd' cannot be split, as its points need each other; split n, y"),
    ('fuse("a", "b", name="g")\nsteps("g", y=2)', "'b' has no independent rows (loop y); leave it out of the group"),
]

ODD = [None, True, -1, 0, 2, 2.0, float("nan"), 10**5000, "", "a", "g", "*", "[", "keep", b"a", object(), {0, 1}]
ODD += [[], [None], [[]], [0], ["a"], [[0, 0, 0]], [[0.5, 0]], [10**30], range(1, 10**30), np.zeros((2, 2))]
ODD += [np.array(2), {}, {0: None}, {"a": [0, 0]}, {0: [0, "x"]}, {0: range(10**30)}, {(0, 0): 1}]

CALLS = {
    "split": [["a"], {"y": 2}],
    "tile": [["a"], {"y": 2}],
    "unroll": [["c", "c", "k"], {}],
    "store": [["a"], {"output": "keep", "weights": "pin", "reader": "b"}],
    "fuse": [["a", "b"], {"name": "new"}],
    "pipeline": [["a", "b"], {"name": "new"}],
    "steps": [["g"], {"n": 2, "y": 2}],
    "replicate": [["g", 2], {"spare": True}],
    "ungroup": [["g"], {}],
    "reorder": [["c", "b"], {}],
    "place": [["a", [1]], {}],
    "bind": [[{0: [1, 1]}], {}],
    "merge": [[0, 1], {}],
    "lock": [["a"], {}],
    "unlock": [["a"], {}],
}


def context(net=BRANCHES, *overrides):
    return Context(net.graph(), chip("levels.0.grid=[4,4]", "faults.cores=[[3,3]]", *overrides), batch=4)


def assert_refused(ctx, script, message):
    """Calls the methods themselves, since the script runner would take back a half-made edit."""
    *earlier, last = script.split("\n")
    for line in earlier:
        eval(f"ctx.{line}")
    before = ctx.mapping
    with pytest.raises(StmapError, match=re.escape(message)):
        eval(f"ctx.{last}")
    assert ctx.mapping is before


@pytest.mark.parametrize(("script", "message"), REFUSALS)
def test_message(script, message):
    assert_refused(context(), script, message)


@pytest.mark.parametrize(("script", "message"), REFUSALS_BY_LOOP_KIND)
def test_loops_that_must_stay_whole(script, message):
    assert_refused(context(SENTENCE), script, message)


@pytest.mark.parametrize("residence", ['output="spill"', 'weights="stream"', 'weights="hold"'])
def test_a_chip_without_dram(residence):
    message = "pair has no DRAM, so 'b' must keep its output and pin its weights"
    assert_refused(context(BRANCHES, "dram.capacity=0"), f'store("b", {residence})', message)


def test_nesting_has_a_limit():
    assert_refused(context(), "\n".join(['fuse("a")'] * MAX_DEPTH), "nest deeper than the limit of 32; ungroup some")


@pytest.mark.parametrize("verb", CALLS)
def test_an_odd_argument_is_either_understood_or_refused(verb):
    start, (args, named) = context(), CALLS[verb]
    start.fuse("d", name="g")
    getattr(start.fork(), verb)(*args, **named)
    for odd in ODD:
        calls = [([*args[:place], odd, *args[place + 1 :]], named) for place in range(len(args))]
        for odd_args, odd_named in calls + [(args, named | {name: odd}) for name in named]:
            ctx, accepted = start.fork(), False
            with suppress(StmapError):
                getattr(ctx, verb)(*odd_args, **odd_named)
                accepted = True
            assert accepted or ctx.mapping is start.mapping
            rules.check_mapping(cost_model(ctx).problem, ctx.mapping)


@pytest.mark.parametrize("batch", [0, -1, 2.0, "4", True, None, 65_537])
def test_a_batch_is_a_whole_number(batch):
    with pytest.raises(StmapError, match="give a whole number from 1 to the limit of 65,536"):
        Context(BRANCHES.graph(), chip(), batch)


def test_a_context_takes_a_graph_and_a_chip_and_not_their_names():
    with pytest.raises(StmapError, match=r"a str is given for the Graph; make one with load_graph\(\)"):
        Context("resnet18", chip())
    with pytest.raises(StmapError, match=r"a str is given for the Chip; make one with load_chip\(\)"):
        Context(BRANCHES.graph(), "tile16")
