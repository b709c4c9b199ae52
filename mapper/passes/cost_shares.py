"""How much of the cost each task accounts for, and which tasks are alike."""

from mapper.search.state import Search
from simulator.cost.kernels import rows


def cost_shares(search: Search) -> dict[str, float]:
    """For each task that is not locked, in running order."""
    mapping = search.context.mapping
    locked = {task for name in mapping.locks for task in mapping.node(name).tasks}
    with search.model.at(mapping) as (ledger, _):
        cost = ledger.rows[:, : rows.FIGURES] @ search.analytical.rates(search.target.objective)
        cost = (cost + 0.1 * cost.sum() / max(len(cost), 1) + 1e-12).tolist()
        return {task: cost[ledger.numbers[task]] for task in mapping.root.tasks if task not in locked}


def identical_layers(search: Search, tasks: dict[str, float]) -> list[tuple[str, ...]]:
    """The tasks in classes that do the same work in the same frame, as the layers of repeated blocks do."""
    graph, classes = search.context.graph, dict[object, list[str]]()
    with search.model.at(search.context.mapping) as (ledger, _):
        for task in tasks:
            grid, feeds = ledger.grids[task], tuple(search.model.nests[reader] for reader in graph.readers[task])
            classes.setdefault((grid, feeds), []).append(task)
    return [tuple(members) for members in classes.values()]
