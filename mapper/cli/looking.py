"""`stmap inspect` and `stmap chips`."""

from collections import Counter
from math import prod
from typing import Annotated

from typer import Argument, Option

from mapper.cli import options as shared
from mapper.cli.output import amount, answer, columns


def inspect(
    model: shared.Model,
    dim: shared.Dims = None,
    dt: shared.Dt = None,
    nodes: Annotated[bool, Option("--nodes", help="Lists what became of each node, instead of the tasks.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Prints a model's tasks and totals, for one input."""
    graph = shared.open_graph(model, dim, shared.Spiking(dt=dt))
    if nodes:
        table = columns(
            [("node", "operator", "is", "of task"), *((n.name, n.op, n.fate, n.task or "") for n in graph.nodes)]
        )
    else:
        rows = [
            (
                task.name,
                "+".join([task.op, *dict.fromkeys(step.op for step in task.epilogue if step.op != "Identity")]),
                " ".join(f"{loop}={extent}" for loop, extent in task.loops.items()),
                f"{task.macs:,}",
                ", ".join(graph.producers[task.name]),
            )
            for task in graph.tasks
        ]
        table = columns([("task", "does", "loops", "MACs", "reads"), *rows], right=[3])
    fates = Counter(node.fate.value for node in graph.nodes)
    totals = {
        "tasks": len(graph.tasks),
        "macs": graph.macs,
        "weight_elements": graph.weight_elements,
        "opaque_tasks": sum(task.opaque for task in graph.tasks),
        "nodes": dict(fates),
    }
    lines = [
        f"{graph.name}: {len(graph.tasks):,} tasks, {graph.macs:,} MACs, {graph.weight_elements:,} weights",
        f"{len(graph.nodes):,} nodes: " + ", ".join(f"{count:,} {fate}" for fate, count in fates.most_common()),
    ]
    if graph.spiking:
        neurons = sum(prod(task.output_shape) for task in graph.tasks if task.neurons)
        totals |= {"neurons": neurons, "dt": graph.origin.dt}
        lines.append(f"{neurons:,} neurons; the MACs are those of one timestep, of length {graph.origin.dt:g}")
    answer("\n".join(lines if as_json else [*table, "", *lines]), totals, as_json=as_json)


def chips(
    chip: Annotated[str | None, Argument(metavar="[CHIP]", help="A preset or a file to print as YAML.")] = None,
    overrides: shared.Overrides = None,
    as_json: shared.Json = False,
) -> None:
    """Lists the preset chips, or prints one as YAML to start from."""
    from simulator.chip import chip_yaml, load_chip, preset_names

    if chip is not None:
        data = load_chip(chip, overrides or ()).to_data()
        answer(chip if as_json else chip_yaml(chip, overrides or ()).rstrip("\n"), data, as_json=as_json)
        return
    presets = {name: load_chip(name) for name in preset_names()}
    rows = [
        (
            name,
            f"{preset.width} x {preset.height}",
            amount(preset.core.sram, "B", binary=True),
            f"{preset.core.peak_macs:,.0f}",
            amount(preset.dram.bandwidth * preset.clock, "B/s") if preset.has_dram else "none",
        )
        for name, preset in presets.items()
    ]
    table = columns([("preset", "cores", "SRAM a core", "MACs a core", "DRAM"), *rows])
    answer("\n".join(table), {"presets": list(presets)}, as_json=as_json)
