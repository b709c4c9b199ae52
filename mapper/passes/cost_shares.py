"""How much of the cost each task accounts for, and which tasks are alike."""

from mapper.search.state import Search

_FLOOR = 0.1  # of the mean cost, added to each task's, so that the cheapest are also tried


def cost_shares(search: Search) -> dict[str, float]:
    """For each task that is not locked, in running order."""
    mapping = search.context.mapping
    locked = {task for name in mapping.locks for task in mapping.node(name).tasks}
    weights, costs = search.target.objective, search.model.evaluate(mapping).costs
    shares = {task: weights.of_leaf(costs[task].figures, search.context.chip) for task in mapping.root.tasks}
    floor = _FLOOR * sum(shares.values()) / max(len(shares), 1) + 1e-12
    return {task: share + floor for task, share in shares.items() if task not in locked}


def identical_layers(search: Search, tasks: dict[str, float]) -> list[tuple[str, ...]]:
    """The tasks in classes that do the same work on the same cores, as the layers of repeated blocks do."""
    classes: dict[object, list[str]] = {}
    partitions = search.model.evaluate(search.context.mapping).partitions
    for task in tasks:
        readers = tuple(search.model.nests[reader] for reader in search.context.graph.readers[task])
        classes.setdefault((partitions[task], readers), []).append(task)
    return [tuple(members) for members in classes.values()]
