import cProfile
import pstats
from dataclasses import replace

import pytest

from simulator import Context
from simulator.context import cost_model
from simulator.graph import Graph, Operand, Origin, Role, Source, Task, TensorInfo, variable
from simulator.graph.task import LoopKind
from simulator.msl import run_text
from simulator.schedule.script import script_text
from simulator.tensor import DType
from tests.language.walks import ODD_NAMES, chip_of, new_context, restarted, walk


def chain(names, batch=1):
    """A context for pointwise tasks of these names, each of which reads the one before."""
    info, index = TensorInfo((64,), DType.INT8, Role.ACTIVATION), (variable("k", 64),)
    tasks = tuple(
        Task(name, "map", {"k": 64}, {"k": LoopKind.PARALLEL}, (Operand((Source(before, index),)),), ops_per_point=1)
        for before, name in zip(["input", *names], names, strict=False)
    )
    tensors = {"input": replace(info, role=Role.INPUT), **dict.fromkeys(names, info)}
    return Context(Graph("a\nchain", tasks, tensors, (), Origin("chain"), 0), chip_of("cramped"), batch)


def rebuilding_lines(context):
    """The script's lines after its header, once it is seen to rebuild the mapping."""
    text, again = script_text(cost_model(context).problem, context.mapping), restarted(context)
    run_text(again, text)
    assert again.mapping == context.mapping, text
    return text.splitlines()[2:]


@pytest.mark.parametrize("seed", range(40))
def test_the_script_rebuilds_whatever_the_verbs_made(seed):
    lengths = [len(rebuilding_lines(context)) for count, context in enumerate(walk(seed, 120)) if count % 8 == 7]
    assert max(lengths) > 0


@pytest.mark.parametrize(
    "text",
    [
        "",
        'split("a", y=4)\nplace("a", "8-11")\nstore("a", output="keep", weights="pin")',
        'split("a", k=2)\nsplit("b", k=4)\npipeline("a", "b", name="p")\nsteps("p", n=4)\nstore("p", weights="hold")',
        'split("a", y=4)\nsplit("b", y=4)\nfuse("a", "b", name="f")\nreplicate("f", 2)\nplace("f", "8-15")',
        'fuse("a", "b", name="f")\nsteps("f", n=2)\nsplit("a", n=[1, 3])\ntile("a", n=3)',
        'unbind()\nsplit("a", y=8, x=8)\nlock("a")',
        'bind({1: [3, 3], 17: [1, 0]})\nplace("b", [17])',
    ],
)
def test_a_tidy_script_comes_back_as_it_was(text):
    run_text(context := new_context("two_conv", "cramped", 8), text)
    assert [line for line in rebuilding_lines(context) if line != 'split("a", n=2)'] == text.splitlines()


def test_overlapping_stages_that_would_not_fit_side_by_side():
    context = new_context()
    run_text(context, 'pipeline("a", "b"); unbind(); split("*", y=2); place("b", [0, 1]); bind()')
    lines = rebuilding_lines(context)
    assert (lines[0], lines[-1]) == ("unbind()", "bind()")


def test_uneven_parts_of_a_slice_on_a_shared_core():
    context = new_context("two_conv", "cramped", 8)
    run_text(context, 'pipeline("a", "b", name="p"); replicate("p", 2); split("a", n=[3, 1]); place("a", [5, 5])')
    assert 'split("a", n=[3, 1])' in rebuilding_lines(context)


def test_odd_names_stay_names():
    names = [*ODD_NAMES, "*", "a", "ax", "x", "group1", '")\nundo("', "\ud800", "\u2028", " "]
    context = chain(names)
    for number, name in enumerate(names):
        context.tile(name, k=2 + number)
    context.fuse(*names[1:])
    context.lock("*")
    assert all(line.isprintable() and len(line) <= 120 for line in rebuilding_lines(context))


@pytest.mark.parametrize("group_size", [4, 2000])
def test_the_writers_work_is_linear(group_size):
    def calls(count):
        names = [f"t{number}" for number in range(count)]
        context = chain(names)
        context.split("*", k=4)
        context.place("*1", "4-7")
        for first in range(0, count, group_size):
            context.fuse(*names[first : first + group_size])
        with cProfile.Profile() as profile:
            script_text(cost_model(context).problem, context.mapping)
        return pstats.Stats(profile).total_calls

    assert calls(800) < 4.4 * calls(200)
