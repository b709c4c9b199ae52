"""Says in words where a mapping's time, energy and memory go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from simulator.cost.causes import Attribution, Cause, Kind
from simulator.cost.kernels import rows
from simulator.cost.ledger import Ledger
from simulator.cost.legality import list_buffers
from simulator.cost.model import CostModel, energy_terms, whole_cycles
from simulator.cost.parts import live_bytes_by_phase
from simulator.schedule.nodes import Group, Leaf, Mapping, Node, Order
from simulator.schedule.printing import plain

_MOST_ROWS = 6
_MOST_NAMES = 2

_CAUSES = {
    Kind.ARRAY: "the MAC array",
    Kind.VECTOR: "the vector lanes",
    Kind.LINK: "busy links",
    Kind.DRAM: "DRAM bandwidth",
    Kind.ROUTE: "the latency of routes",
    Kind.SHARED_CORE: "pipeline stages that share a core",
    Kind.FILL: "pipeline fill",
    Kind.WEIGHTS: "waiting for held or pinned weights",
}
_ENERGIES = {"mac": "MACs", "vector": "vector operations", "sram": "SRAM", "noc": "links", "dram": "DRAM"}
_ENERGIES["neuron"] = "neuron updates and firing"

Term = tuple[float, str]


def bottlenecks(model: CostModel, mapping: Mapping, count: int = 3) -> list[str]:
    """A sentence for each of the causes that take most of the latency, largest first. Shares under 1% are left out."""
    with model.at(mapping) as (ledger, folded):
        attribution = Attribution(ledger, folded, mapping)
        terms = _time_terms([cause for node in mapping.root.children for cause in attribution.causes(node)])
        shares = [(cycles / folded.latency, label) for cycles, label in terms[:count]]
    return [plain(f"{share:.0%} of the latency is {label}") for share, label in shares if share >= 0.01]


def explanation(model: CostModel, mapping: Mapping, names: Sequence[str] | None) -> str:
    """Of some tasks or groups, or of the whole mapping. The totals are those that `evaluate` gives."""
    nodes = mapping.root.children if names is None else [mapping.node(name) for name in names]
    tasks = [task for node in nodes for task in node.tasks]
    if not tasks:
        return "the graph has no task"
    with model.at(mapping) as (ledger, folded):
        attribution = Attribution(ledger, folded, mapping)
        cycles = whole_cycles(sum(map(attribution.cycles, nodes)))
        bound = "" if names else f"; no mapping takes fewer than {model.bounds.latency_cycles:,}"
        causes = [cause for node in nodes for cause in attribution.causes(node)]
        only = nodes[0].name if len(nodes) == 1 else None
        lines = [
            *_table(f"latency {cycles:,} cycles{bound}", _time_terms(causes, only), cycles),
            *_inside(attribution, ledger, nodes, cycles),
            *_energy(ledger, tasks, cycles),
            *_memory(attribution, ledger, mapping, tasks),
        ]
    return "\n".join(map(plain, lines))


def _table(title: str, terms: Iterable[Term], total: float) -> Iterator[str]:
    yield title
    ranked = sorted((term for term in terms if term[0] > 0), key=lambda term: -term[0])
    if len(ranked) > _MOST_ROWS:
        others = ranked[_MOST_ROWS - 1 :]
        ranked[_MOST_ROWS - 1 :] = [(sum(value for value, _ in others), f"{len(others)} others")]
    width = max((len(f"{value:,.0f}") for value, _ in ranked), default=0)
    for value, label in ranked:
        yield f"  {value:>{width},.0f}  {value / (total or 1):>4.0%}  {label}"


def _time_terms(causes: Sequence[Cause], subject: str | None = None) -> list[Term]:
    """Kind by kind, largest first, with the worst core or link and the nodes that spend most, but for `subject`."""
    by_kind: dict[Kind, list[Cause]] = defaultdict(list)
    for cause in causes:
        by_kind[cause.kind].append(cause)
    terms = [(sum(cause.cycles for cause in alike), _label(alike, subject)) for alike in by_kind.values()]
    return sorted(terms, key=lambda term: -term[0])


def _label(alike: Sequence[Cause], subject: str | None) -> str:
    kind, label = alike[0].kind, _CAUSES[alike[0].kind]
    places: dict[str, float] = defaultdict(float)
    nodes: dict[str, float] = defaultdict(float)
    for cause in alike:
        places[cause.where] += cause.cycles
        nodes[cause.node] += cause.cycles
    worst = max(places, key=places.__getitem__)
    if kind is Kind.LINK:
        label = worst if len(places) == 1 else f"{label}, above all {worst}"
    elif worst and len(places) == 1:
        label = f"pipeline stages that share {worst}" if kind is Kind.SHARED_CORE else f"{label} of {worst}"
    if list(nodes) == [subject]:
        return label
    names = sorted(nodes, key=lambda name: -nodes[name])
    if len(names) > _MOST_NAMES:
        return f"{label}, in {', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES} more"
    return f"{label}, in {' and '.join(names)}"


def _inside(attribution: Attribution, ledger: Ledger, nodes: Sequence[Node], cycles: int) -> Iterator[str]:
    """A task's resources, or the times of the parts of anything larger."""
    match nodes:
        case [Leaf() as leaf]:
            at_once = "the slowest decides" if ledger.problem.chip.core.overlap else "transfers and work take turns"
            demands = [cause for cause in attribution.demands(leaf) if cause.kind is not Kind.ROUTE]
            yield from _table(f"each resource alone ({at_once})", _time_terms(demands, leaf.name), cycles)
        case [Group(order=Order.PIPELINE) as group]:
            stages = [(attribution.cycles(n), f"{n.name}, at lag {attribution.lag(n)}") for n in group.children]
            yield from _table(f"the stages of {group.name}, slowest first", stages, cycles)
        case [Group() as group]:
            phases = [(attribution.cycles(child), child.name) for child in group.children]
            yield from _table(f"the phases of {group.name}, slowest first", phases, cycles)
        case _:
            yield from _table("its parts, slowest first", [(attribution.cycles(n), n.name) for n in nodes], cycles)


def _energy(ledger: Ledger, tasks: Sequence[str], cycles: int) -> Iterator[str]:
    chip = ledger.problem.chip
    figures = ledger.rows[[ledger.numbers[task] for task in tasks], : rows.FIGURES].sum(axis=0).tolist()
    terms = energy_terms(chip, figures, cycles * len(chip.live_cores))
    total = sum(terms.values())
    labelled = [(energy, _ENERGIES.get(term, f"{term} power")) for term, energy in terms.items()]
    return _table(f"energy {total:,.0f} pJ", labelled, total)


def _memory(attribution: Attribution, ledger: Ledger, mapping: Mapping, tasks: Sequence[str]) -> Iterator[str]:
    """All that is live on the fullest of the tasks' cores, whoever owns it."""
    inside, order = set(tasks), mapping.root.tasks
    phases = [phase for phase, task in enumerate(order) if task in inside]
    used = ledger.core_figures(ledger.rows[[ledger.numbers[task] for task in tasks]]).any(axis=(0, 1))
    live = live_bytes_by_phase(ledger, mapping)[phases] * used
    row, core = divmod(int(live.argmax()), live.shape[1])
    phase, peak, capacity = phases[row], round(live[row, core]), ledger.problem.chip.core.sram
    buffers = [
        (float(buffer.sizes[core]), buffer.label + (f", {buffer.slots} runs of it" if buffer.slots > 1 else ""))
        for buffer in list_buffers(ledger, mapping)
        if buffer.first_phase <= phase <= buffer.last_phase
    ]
    excess = f"; {peak - capacity:,} B too many" if peak > capacity else ""
    title = f"memory {peak:,} B of {capacity:,} on {attribution.core_name(core)}, while {order[phase]} runs{excess}"
    return _table(title, buffers, peak)
