"""Random sequences of verbs. Most make sense where they are drawn, so that the mappings grow deep."""

from contextlib import suppress
from functools import partial
from random import Random

from hypothesis import strategies as st

from simulator import StmapError
from simulator.chip import chip_from_data
from simulator.chip.wiring import block_size
from simulator.tensor import DType

# Each verb is listed as often as it should be drawn.
SHAPING = (
    *("split", "split", "split", "tile", "tile", "unroll", "store", "store", "store"),
    *("fuse", "fuse", "pipeline", "pipeline", "steps", "steps", "steps", "replicate", "replicate"),
    *("ungroup", "reorder"),
)
VERBS = (*SHAPING, "place", "bind", "merge")

randoms = st.integers(0, 2**32).map(Random)


def random_precision(graph, rng):
    """Rules for `--precision`; none in half the draws."""
    targets = ["weight", "activation", "activation", "kv", *sorted(graph.weighted)]
    types = [*DType, *(dtype for dtype in DType if dtype.bits % 8)]
    rules = [f"{rng.choice(targets)}={rng.choice(types)}" for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.2:
        rules.insert(rng.randrange(len(rules)), "model")
    return rules if rng.random() < 0.5 else []


def random_core(rng):
    """Overrides that give a core, with an array of up to 32 cells, some of rates, launches, a port and buffers."""

    def buffer(number):
        holds = rng.sample(["input", "weight", "output"], rng.randint(1, 3))
        size = len(holds) * rng.choice([128, 200, 512, 4096])
        return {"name": f"b{number}", "holds": holds, "size": size, "read": "0.1 pJ/B", "write": "0.2 pJ/B"}

    fields = {
        "core.rates": {name: rng.choice([0.25, 0.5, 2]) for name in rng.sample(["int4", "int8", "f16", "bfp8"], 2)},
        "core.rates_follow": rng.choice(["wider", "weight"]),
        "core.launch": rng.choice([1, 50]),
        "core.sram_bandwidth": f"{rng.choice([2, 16, 64])} B/cycle",
        "core.buffers": [buffer(number) for number in range(rng.randint(1, 3))],
    }
    return {name: value for name, value in fields.items() if rng.random() < 0.7}


def with_memories_and_kinds(chip, rng):
    """The chip with some of: a DRAM for each block, DRAM latency, shared buffers, and two more kinds of core."""

    def memory(level, size_field, size):
        width, height = block_size(chip.levels[: level + 1])
        ports = [rng.choice(["west", "south", [rng.randrange(width), rng.randrange(height)]]) for _ in range(2)]
        figures = {"bandwidth": "6 B/cycle", "energy": "9 pJ/B", "latency": rng.choice([0, 20])}
        return {size_field: size, "ports": ports[: rng.randint(1, 2)], **figures}

    def kind(at):
        fields = {
            "array": rng.choice([[], [{"size": 2, "over": ["k", "y"]}], [{"size": 8, "over": ["c"]}] * 2]),
            "sram": chip.core.sram // 2,
            "alignment": rng.choice([1, 32]),
            "vector_lanes": rng.choice([1, 32]),
            "overlap": rng.random() < 0.5,
            "launch": 30,
            "sram_bandwidth": "8 B/cycle",
        }
        chosen = {name: value for name, value in fields.items() if rng.random() < 0.5}
        return {"at": [chip.position(core) for core in at], "buffers": [], **chosen}

    dram_level, changes = len(chip.levels) - 1, {}
    if rng.random() < 0.7:
        dram_level = 0
        changes["levels.0.dram"] = memory(0, "capacity", chip.dram.capacity)
    if rng.random() < 0.7:
        level = rng.randint(0, dram_level)
        changes[f"levels.{level}.sram"] = memory(level, "size", "1 MiB")
    if rng.random() < 0.6:
        cores = rng.sample(chip.live_cores, len(chip.live_cores) * 2 // 3)
        changes["kinds"] = {"first": kind(cores[::2]), "second": kind(cores[1::2])}
    return chip_from_data(chip.to_data(), chip.name, changes)


def random_edit(ctx, rng, verbs=VERBS):
    """A call of one verb on `ctx`, which may be refused."""
    verb = rng.choice(verbs)
    args, named = _ARGUMENTS[verb](ctx, rng)
    return partial(getattr(ctx, verb), *args, **named)


def edit_at_random(ctx, rng, count, verbs=VERBS):
    """Tries so many edits, and returns `ctx`."""
    for _ in range(count):
        with suppress(StmapError):
            random_edit(ctx, rng, verbs)()
    return ctx


def _any_name(ctx, rng):
    return rng.choice(list(ctx.mapping.root.child_with))


def _any_group(ctx, rng):
    groups = [name for name in ctx.mapping.root.child_with if name not in ctx.graph.by_name]
    return rng.choice(groups) if groups else _any_name(ctx, rng)


def _some_loops(ctx, rng, allowed):
    task = rng.choice(ctx.graph.tasks)
    extents = {"n": ctx.batch, **{loop: size for loop, size in task.loops.items() if allowed(task.kinds[loop])}}
    loops = rng.sample(list(extents), min(rng.randint(1, 3), len(extents)))
    return task.name, {loop: extents[loop] for loop in loops}


def _split(ctx, rng):
    name, extents = _some_loops(ctx, rng, lambda kind: kind.can_split)
    parts = {}
    for loop, extent in extents.items():
        cut = rng.randrange(extent)
        parts[loop] = [cut, extent - cut] if cut and rng.random() < 0.2 else rng.randint(1, min(extent, 3))
    return [name], parts


def _tile(ctx, rng):
    name, extents = _some_loops(ctx, rng, lambda kind: kind.can_tile)
    return [name], {loop: rng.randint(1, min(extent, 3)) for loop, extent in extents.items()}


def _unroll(ctx, rng):
    loops = [rng.choice([*axis.over, None]) for axis in ctx.chip.core.array]
    return [rng.choice(ctx.graph.tasks).name, *rng.choice([loops, loops, ["lanes"], []])], {}


def _store(ctx, rng):
    name, sharing = rng.choice(ctx.graph.tasks).name, ["share"] * 2 * bool(ctx.chip.shared_buffers)
    if rng.random() < 0.4:
        return [name], {"weights": rng.choice(["stream", "hold", "pin", *sharing])}
    reader = rng.choice([None, *ctx.graph.readers[name]])
    return [name], {"output": rng.choice(["keep", "keep", "spill", *sharing]), "reader": reader}


def _neighbours(ctx, rng):
    *_, parent, child = ctx.mapping.path(_any_name(ctx, rng))
    first = parent.child_with[child.name]
    names = [sibling.name for sibling in parent.children[first : first + rng.randint(2, 4)]]
    return rng.sample(names, max(len(names) - (rng.random() < 0.2), 1)), {}


def _steps(ctx, rng):
    return [_any_group(ctx, rng)], {"n": rng.choice([1, 2, 2, 3, 4]), "y": rng.choice([1, 1, 2, 3])}


def _replicate(ctx, rng):
    target = rng.choice([_any_name, _any_group])(ctx, rng)
    return [target, rng.choice([1, 2, 2, 2, 3])], {"spare": rng.random() < 0.4}


def _any_core(ctx, rng):
    return rng.randrange(len(ctx.chip.live_cores))


def _place(ctx, rng):
    node = ctx.mapping.node(_any_name(ctx, rng))
    count = len(node.cores) if node.name in ctx.graph.by_name else len(node.first_copy_cores) * node.copies
    cores = range(len(ctx.chip.live_cores))
    distinct = count <= len(cores) and rng.random() < 0.7
    return [node.name, rng.sample(cores, count) if distinct else rng.choices(cores, k=count)], {}


def _bind(ctx, rng):
    return [{_any_core(ctx, rng): list(ctx.chip.position(rng.choice(ctx.chip.live_cores)))}], {}


_ARGUMENTS = {
    "split": _split,
    "tile": _tile,
    "unroll": _unroll,
    "store": _store,
    "fuse": _neighbours,
    "pipeline": _neighbours,
    "reorder": _neighbours,
    "steps": _steps,
    "replicate": _replicate,
    "ungroup": lambda ctx, rng: ([_any_group(ctx, rng)], {}),
    "place": _place,
    "bind": _bind,
    "merge": lambda ctx, rng: ([_any_core(ctx, rng), _any_core(ctx, rng)], {}),
    "unbind": lambda ctx, rng: ([], {}),
    "lock": lambda ctx, rng: ([_any_name(ctx, rng)], {}),
}
