"""A mapping's figures in a few lines."""

from pathlib import Path

from mapper.cli.output import amount, answer, columns, fail_if
from mapper.results.result import save_with_report
from simulator import Context
from simulator.context import cost_model
from simulator.cost.explain import bottlenecks

_VIOLATIONS_SHOWN = 3


def save_and_report(context: Context, out: Path | None, remedy: str, *, as_json: bool) -> None:
    """Ends a command that has a mapping without a search. It fails with `remedy` if the mapping is not legal."""
    if out is not None:
        save_with_report(context, out)
    answer(summary(context), context.evaluate().to_dict(), as_json=as_json)
    fail_if(violations(context, remedy))


def summary(context: Context) -> str:
    metrics = context.evaluate()
    if_legal = "logical (not bound)" if context.mapping.binding is None else "legal"
    state = if_legal if metrics.legal else "not legal"
    count = len(context.mapping.root.children)
    segments = f"{count} segment{'s' * (count != 1)}"
    time = f"{metrics.latency_cycles:,} cycles, {amount(metrics.latency_s, 's')}"
    energy = f"{amount(metrics.energy_pj * 1e-12, 'J')} at {amount(metrics.power_w, 'W')}"
    fullest = cost_model(context).evaluate(context.mapping).fullest_core()
    memory = " of ".join(amount(size, "B", binary=True) for size in fullest)
    rate = f"{metrics.tokens_per_s or metrics.throughput_per_s:,.1f} {'tokens' if metrics.tokens_per_s else 'inputs'}/s"
    rows = [
        ("latency", time, _gap(metrics.latency_cycles, metrics.latency_bound_cycles)),
        ("energy", energy, _gap(metrics.energy_pj, metrics.energy_bound_pj)),
        ("throughput", rate, f"{metrics.compute_utilization:.0%} of peak MACs"),
        ("traffic", f"{amount(metrics.dram_bytes, 'B')} DRAM", amount(metrics.noc_byte_hops, "B-hops")),
        ("memory", memory, f"{metrics.cores_used} of {len(context.chip.live_cores)} cores in use"),
    ]
    run = f", {context.graph.timesteps:,} timesteps" if context.graph.spiking else ""
    title = f"{context.graph.name} on {context.chip.name}, batch {context.batch}{run}: {state}, {segments}"
    limits = [f"  {sentence}" for sentence in bottlenecks(cost_model(context), context.mapping)]
    figures = [f"  {line}" for line in columns(rows)]
    return "\n".join([title, *figures, *(["What limits it:", *limits] if limits else [])])


def violations(context: Context, remedy: str) -> list[str]:
    """Why the mapping is not legal; nothing if it is."""
    found = context.evaluate().violations
    more = [f"and {len(found) - _VIOLATIONS_SHOWN} more cores"] if len(found) > _VIOLATIONS_SHOWN else []
    return [f"the mapping does not fit; {remedy}", *map(str, found[:_VIOLATIONS_SHOWN]), *more] if found else []


def _gap(figure: float, bound: float) -> str:
    return f"{figure / bound:.2f} x the lower bound" if bound else ""
