"""`stmap inspect`."""

from collections import Counter
from math import prod
from typing import Annotated

from typer import Option

from mapper.cli import options as shared
from mapper.cli.output import answer, columns, tell
from mapper.problem_options import ProblemOptions, open_graph


@shared.with_problem_options(without=("batch", "set", "warm", "timesteps", "rate"))
def command(
    model: shared.Model,
    problem: ProblemOptions,
    nodes: Annotated[bool, Option("--nodes", help="Lists what became of each node, instead of the tasks.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Prints a model's tasks and totals, for one input."""
    from simulator.schedule.precision import MODEL, parse_rules, tensor_types

    rules = parse_rules(problem.get("precision"))
    graph = open_graph(model, problem, warn=tell)
    # There is no chip here, so what the rules leave open has the file's type.
    types = tensor_types(graph, (MODEL, *rules))
    if nodes:
        node_rows = [(node.name, node.op, node.fate, node.task or "") for node in graph.nodes]
        table = columns([("node", "operator", "is", "of task"), *node_rows])
    else:
        rows = [("task", "does", "loops", "MACs", *(("output", "weights") if rules else ()), "reads")]
        for task in graph.tasks:
            does = "+".join([task.op, *dict.fromkeys(step.op for step in task.epilogue if step.op != "Identity")])
            loops = " ".join(f"{loop}={extent}" for loop, extent in task.loops.items())
            weight_types = " ".join(dict.fromkeys(types[name] for name in graph.weights_of(task.name)))
            own_types = (types[task.name], weight_types) if rules else ()
            rows.append((task.name, does, loops, f"{task.macs:,}", *own_types, ", ".join(graph.producers[task.name])))
        table = columns(rows, right=[3])
    fates = Counter(node.fate.value for node in graph.nodes)
    totals = {
        "tasks": len(graph.tasks),
        "macs": graph.macs,
        "weight_elements": graph.weight_elements,
        "opaque_tasks": sum(task.opaque for task in graph.tasks),
        "nodes": dict(fates),
    }
    lines = [f"{graph.name}: {len(graph.tasks):,} tasks, {graph.macs:,} MACs, {graph.weight_elements:,} weights"]
    if fates:
        lines.append(f"{len(graph.nodes):,} nodes: " + ", ".join(f"{n:,} {fate}" for fate, n in fates.most_common()))
    if graph.cache:
        totals["cache_elements"] = sum(graph.tensors[name].elements for name in graph.cache)
        lines.append(f"the cache of keys and values ends with {totals['cache_elements']:,} elements")
    if rules:
        weights = {name for task in graph.tasks for name in graph.weights_of(task.name)}
        totals["weight_bytes"] = sum(types[name].nbytes(graph.tensors[name].elements) for name in weights)
        lines.append(f"the weights take {totals['weight_bytes']:,} bytes")
    if graph.spiking:
        neurons = sum(prod(task.output_shape) for task in graph.tasks if task.neurons)
        totals |= {"neurons": neurons, "dt": graph.origin.dt}
        lines.append(f"{neurons:,} neurons; the MACs are those of one timestep, of length {graph.origin.dt:g}")
    answer("\n".join(lines if as_json else [*table, "", *lines]), totals, as_json=as_json)
