"""How much of the cost each task accounts for, and which tasks are alike."""

from mapper.search.state import Search
from simulator.cost.kernels import rows

_FLOOR = 0.1  # of the mean cost, added to each task's, so that the cheapest are also tried


def cost_shares(search: Search) -> dict[str, float]:
    """For each task that is not locked, in running order."""
    mapping = search.context.mapping
    locked = {task for name in mapping.locks for task in mapping.node(name).tasks}
    with search.model.at(mapping) as (ledger, _):
        cost = ledger.rows[:, : rows.FIGURES] @ search.analytical.rates(search.target.objective)
        cost = (cost + _FLOOR * cost.sum() / max(len(cost), 1) + 1e-12).tolist()
        return {task: cost[ledger.numbers[task]] for task in mapping.root.tasks if task not in locked}


def identical_layers(search: Search, tasks: dict[str, float]) -> list[tuple[str, ...]]:
    """The tasks in classes that do the same work on the same cores, as the layers of repeated blocks do."""
    classes: dict[object, list[str]] = {}
    with search.model.at(search.context.mapping) as (ledger, _):
        for task in tasks:
            readers = tuple(search.model.nests[reader] for reader in search.context.graph.readers[task])
            classes.setdefault((ledger.grids[task], readers), []).append(task)
    return [tuple(members) for members in classes.values()]
