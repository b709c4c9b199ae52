"""Which cores a mapping cannot lose."""

from simulator.schedule.nodes import Leaf, Mapping, Node


def critical_cores(mapping: Mapping) -> set[int]:
    """The physical cores (logical ones, if it is unbound) whose loss leaves some output uncomputed."""
    cores = mapping.root.used_cores
    return _critical(mapping.root, {core: core if mapping.binding is None else mapping.binding[core] for core in cores})


def _critical(node: Node, actual: dict[int, int]) -> set[int]:
    if isinstance(node, Leaf):
        size = node.pieces
        copies = [{actual[core] for core in node.cores[copy * size :][:size]} for copy in range(node.copies)]
    else:
        share = node.first_copy_cores
        places = ({c: actual[s] for c, s in zip(share, copy, strict=True)} for copy in (share, *node.copy_cores))
        copies = [set[int]().union(*(_critical(child, place) for child in node.children)) for place in places]
    return set.intersection(*copies) if node.spare else set.union(*copies)
