"""Finds the segments that repeat an earlier one. Segments take turns, so such a one takes the same time and traffic."""

from collections.abc import Hashable
from collections.abc import Mapping as Table

from simulator.replay.areas import spills
from simulator.schedule.iterations import ParentContext, PlacedLeaf
from simulator.schedule.nodes import Leaf, Mapping, Node
from simulator.schedule.problem import Problem


def first_alike(problem: Problem, mapping: Mapping) -> list[int]:
    """For each segment, the number of the first that does the same work on the same cores, from the same places."""
    placed = {one.leaf.name: one for one in ParentContext(problem.graph, problem.batch).placed_leaves(mapping.root)}
    firsts: dict[Hashable, int] = {}
    return [
        firsts.setdefault(_signature(problem, segment, placed, segment.tasks), number)
        for number, segment in enumerate(mapping.root.children)
    ]


def _signature(problem: Problem, node: Node, placed: Table[str, PlacedLeaf], segment: tuple[str, ...]) -> Hashable:
    """All that a node's program depends on, but for names and addresses."""
    if not isinstance(node, Leaf):
        children = tuple(_signature(problem, child, placed, segment) for child in node.children)
        return node.order, node.steps, node.bands, children
    graph, task = problem.graph, problem.graph.by_name[node.name]
    if graph.spiking:
        return node.name
    reads = []
    for operand, source in task.reads:
        origin: Hashable = graph.tensors[source.tensor].role
        if producer := placed.get(source.tensor):
            inside = source.tensor in segment and segment.index(source.tensor) + 1
            origin = inside, producer.leaf.residence(node.name), _output(problem, producer)
        reads.append((operand.late, source.index, source.guards, problem.stored_type(source.tensor), origin))
    work = task.macs_per_point, task.ops_per_point, task.ops_per_output, task.ops_per_score, task.row_state
    sparsity = task.mask, tuple(task.density.items()), task.pointwise, tuple(len(one.sources) for one in task.operands)
    choices = node.tiles, node.unroll, node.weights, bool(node.keep), bool(node.share), spills(problem, node)
    return _output(problem, placed[node.name]), tuple(reads), work, sparsity, choices


def _output(problem: Problem, placed: PlacedLeaf) -> Hashable:
    """Which core makes which part of it."""
    task = problem.graph.by_name[placed.leaf.name]
    loops = tuple((loop, extent, task.kinds[loop]) for loop, extent in task.loops.items())
    return (
        loops,
        task.chosen_experts,
        problem.stored_type(task.name),
        placed.leaf.split,
        placed.iterations,
        placed.cores,
    )
