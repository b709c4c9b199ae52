"""Tiny problems, and random sequences of all the verbs over them."""

import random
from contextlib import suppress
from functools import cache
from pathlib import Path

from simulator import Context, StmapError, load_chip, load_graph
from simulator.schedule.nodes import Group

DATA = Path(__file__).parents[1] / "data"
MODELS = ("two_conv", "tiny_mlp", "tiny_rescnn", "tiny_unet", "tiny_transformer")
ODD_NAMES = (
    'say "hi"',
    "it's",
    "a*",
    "[x]",
    "back\\slash",
    "two\nlines",
    "\x1b[31m",
    "\u201cq\u201d",
    "# no",
    "\u5c42",
)


@cache
def graph_of(model):
    return load_graph(DATA / f"{model}.onnx", dims={"sequence": 8} if model == "tiny_transformer" else {})


@cache
def chip_of(name, *overrides):
    return load_chip(DATA / f"{name}.yaml", overrides=overrides)


def new_context(model="two_conv", chip="pair", batch=1, *overrides):
    return Context(graph_of(model), chip_of(chip, *overrides), batch)


def restarted(context):
    return Context(context.graph, context.chip, context.batch)


def cores_in_use(context):
    """One logical number for each core, however many are bound to it."""
    binding, used = context.mapping.binding, context.mapping.root.used_cores
    return list({core if binding is None else binding[core]: core for core in used}.values())


def random_call(context, rng):
    """A verb with arguments that often make sense."""
    mapping, chip = context.mapping, context.chip
    names = list(mapping.root.child_with)
    groups = [name for name in names if isinstance(mapping.node(name), Group)]
    task, target, group = rng.choice(context.graph.tasks), rng.choice(names), rng.choice(groups or names)
    loops = rng.sample(["n", *task.loops], min(rng.randint(1, 2), 1 + len(task.loops)))
    siblings = [child.name for child in mapping.path(target)[-2].children]
    first = rng.randrange(len(siblings))
    run = siblings[first : first + rng.randint(1, 4)]
    name = rng.choice([None, *ODD_NAMES])
    node, readers = mapping.node(target), context.graph.readers[task.name]
    width = (len(node.first_copy_cores) if isinstance(node, Group) else node.pieces) * node.copies

    def core():
        return rng.randrange(chip.cores + 1)

    def position():
        return [rng.randrange(chip.width), rng.randrange(chip.height)]

    def uneven(loop):
        extent = task.loops.get(loop) or rng.choice([context.batch, context.batch // 2, context.batch // 4])
        cut = rng.randint(1, max(extent - 1, 1))
        return [cut, extent - cut]

    calls = [
        *[("split", [task.name], {loop: rng.randint(1, 3) for loop in loops})] * 3,
        ("split", [task.name], {loop: uneven(loop) for loop in loops}),
        ("split", [task.name], {"n": uneven("n")}),
        ("tile", [task.name], {loop: rng.randint(1, 3) for loop in loops}),
        ("unroll", [task.name, *(rng.choice([None, *axis.over]) for axis in chip.core.array)], {}),
        ("unroll", [task.name, *rng.choice([[], ["lanes"]])], {}),
        ("store", [target], {"weights": rng.choice(["stream", "hold", "pin"])}),
        ("store", [task.name], {"output": rng.choice(["keep", "spill"]), "reader": rng.choice([None, *readers])}),
        *[("fuse", run, {"name": name}), ("pipeline", run, {"name": name})] * 2,
        *[("steps", [group], {"n": rng.randint(1, 2), "y": rng.randint(1, 3)})] * 2,
        ("steps", [group], {"n": 2}),
        ("replicate", [rng.choice([target, group]), rng.randint(1, 3), rng.random() < 0.4], {}),
        ("replicate", [group, 2], {}),
        ("ungroup", [group], {}),
        ("reorder", rng.sample(siblings, min(2, len(siblings))), {}),
        *[("place", [target, [core() for _ in range(width + (rng.random() < 0.2))]], {})] * 2,
        ("place", [target, [position() for _ in range(width)]], {}),
        ("bind", [{core(): position() for _ in range(rng.randrange(3))}], {}),
        rng.choice([("unbind", [], {}), ("bind", [], {})]),
        ("merge", [core(), core()], {}),
        (rng.choice(["lock", "unlock", "unlock"]), [target], {}),
        rng.choice([("undo", [], {}), ("redo", [], {}), ("checkpoint", ["here"], {}), ("rollback", ["here"], {})]),
    ]
    return rng.choice(calls)


def attempt(context, call):
    verb, args, named = call
    with suppress(StmapError):
        getattr(context, verb)(*args, **named)


def walk(seed, length=60, models=MODELS):
    """Yields one context after each of some random verbs."""
    rng = random.Random(seed)
    overrides = rng.choice([(), (), ("core.overlap=true",), ("dram.capacity=0",), ("faults.cores=[[1,0]]",)])
    context = new_context(models[seed % len(models)], "cramped", rng.choice([1, 4, 8]), *overrides)
    for _ in range(length):
        attempt(context, random_call(context, rng))
        yield context


def walked(seed, length=60, models=MODELS):
    *_, context = walk(seed, length, models)
    return context
