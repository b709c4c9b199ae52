"""A mapping's tree as an array: the nodes below the root, in pre-order."""

from typing import NamedTuple

from simulator.jit import Ints, Records, kernel, record_type

LEAF, SEQUENCE, PIPELINE = range(3)
ROOT = -1


class FlatNode(NamedTuple):
    kind: int
    task: int  # of a leaf: its place in the graph
    size: int  # how many nodes its subtree has, so that its next sibling is this many rows on
    repeats: int  # of a group: its steps times its bands
    steps: int  # over the batch, of the node and all its ancestors
    lag: int  # in its pipeline
    parent: int = ROOT  # `link_nodes` fills in this and the rest
    segment: int = 0  # the ancestor whose parent is the root
    first_phase: int = 0
    last_phase: int = 0
    runs: int = 1


FLAT_NODE = record_type(FlatNode)


@kernel
def link_nodes(tree: Records, leaf_rows: Ints) -> None:
    """Fills in what depends on a node's place in the tree, and each task's row in `leaf_rows`."""
    phase = 0
    for row, node in enumerate(tree):
        parent = row - 1
        while parent != ROOT and parent + tree[parent].size <= row:
            parent = tree[parent].parent
        node.parent = parent
        node.segment = row if parent == ROOT else tree[parent].segment
        node.runs = 1 if parent == ROOT else tree[parent].runs * tree[parent].repeats
        node.first_phase = phase
        if node.kind == LEAF:
            leaf_rows[node.task] = row
            phase += 1
    for row, node in enumerate(tree):
        node.last_phase = tree[row + node.size - 1].first_phase
