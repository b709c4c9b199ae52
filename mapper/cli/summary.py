"""A mapping's figures in a few lines."""

from mapper.cli.output import amount, columns
from simulator import Context
from simulator.context import cost_model
from simulator.cost.explain import bottlenecks

_VIOLATIONS_SHOWN = 3


def summary(context: Context) -> str:
    metrics, chip, mapping = context.evaluate(), context.chip, context.mapping
    state = "not legal" if not metrics.legal else "legal" if mapping.binding is not None else "logical (not bound)"
    count = len(mapping.root.children)
    segments = f"{count} segment{'s' * (count != 1)}"
    rows = [
        (
            "latency",
            f"{metrics.latency_cycles:,} cycles, {amount(metrics.latency_cycles / chip.clock, 's')}",
            _gap(metrics.latency_cycles, metrics.latency_bound_cycles),
        ),
        (
            "energy",
            f"{amount(metrics.energy_pj * 1e-12, 'J')} at {amount(metrics.power_w, 'W')}",
            _gap(metrics.energy_pj, metrics.energy_bound_pj),
        ),
        ("throughput", f"{metrics.throughput_per_s:,.1f} inputs/s", f"{metrics.compute_utilization:.0%} of peak MACs"),
        ("traffic", f"{amount(metrics.dram_bytes, 'B')} DRAM", amount(metrics.noc_byte_hops, "B-hops")),
        (
            "memory",
            f"{amount(metrics.peak_memory_bytes, 'B', binary=True)} of {amount(chip.core.sram, 'B', binary=True)}",
            f"{metrics.cores_used} of {len(chip.live_cores)} cores in use",
        ),
    ]
    run = f", {context.graph.timesteps:,} timesteps" if context.graph.spiking else ""
    title = f"{context.graph.name} on {chip.name}, batch {context.batch}{run}: {state}, {segments}"
    limits = [f"  {sentence}" for sentence in bottlenecks(cost_model(context), mapping)]
    return "\n".join(
        [title, *(f"  {line}" for line in columns(rows)), *(["What limits it:", *limits] if limits else [])]
    )


def violations(context: Context, remedy: str) -> list[str]:
    """Why the mapping is not legal; nothing if it is."""
    found = context.evaluate().violations
    more = [f"and {len(found) - _VIOLATIONS_SHOWN} more cores"] if len(found) > _VIOLATIONS_SHOWN else []
    return [f"the mapping does not fit; {remedy}", *map(str, found[:_VIOLATIONS_SHOWN]), *more] if found else []


def _gap(figure: float, bound: float) -> str:
    return f"{figure / bound:.2f} x the lower bound" if bound else ""
