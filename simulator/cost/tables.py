"""A mapping's costs as tidy tables: a list of rows each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simulator.chip import Chip
from simulator.cost.kernels import arrays, rows
from simulator.cost.model import CostModel, energy_terms, whole_cycles
from simulator.schedule.nodes import Mapping
from simulator.schedule.printing import loop_text

Table = list[dict[str, Any]]


def time_terms(chip: Chip, figures: Sequence[float]) -> dict[str, float]:
    """The cycles that each resource would take over a leaf's runs, if it were alone."""
    return {
        "array": figures[rows.ARRAY_CYCLES],
        "vector": figures[rows.VECTOR_CYCLES],
        "link": figures[rows.LINK_CYCLES],
        "dram": figures[rows.DRAM_BYTES] / chip.dram.bandwidth,
        "route": figures[rows.ROUTE_CYCLES],
    }


def task_table(model: CostModel, mapping: Mapping) -> Table:
    chip, graph, table = model.problem.chip, model.problem.graph, []
    with model.at(mapping) as (ledger, folded):
        for segment, node in enumerate(mapping.root.children):
            for leaf in node.leaves():
                cost, grid = ledger.costs[leaf.name], ledger.grids[leaf.name]
                figures = cost.row[: rows.FIGURES].tolist()
                terms, kept = time_terms(chip, figures), len(leaf.keep)
                table.append(
                    {
                        "task": leaf.name,
                        "op": graph.by_name[leaf.name].op,
                        "segment": segment,
                        "group": mapping.path(leaf.name)[-2].name,
                        "split": loop_text(leaf.split),
                        "tiles": loop_text(leaf.tiles),
                        "unroll": " ".join(loop or "-" for loop in cost.unroll),
                        "cores": len(set(grid.cores.tolist())),
                        "copies": grid.copies,
                        "runs": grid.iterations.runs,
                        "output": "spill" if not kept else "both" if ledger.spills(leaf) else "keep",
                        "weights": leaf.weights.value if leaf.name in graph.weighted else "",
                        "macs": round(figures[rows.MACS]),
                        "cycles": whole_cycles(figures[rows.CYCLES]),
                        **{f"{term}_cycles": whole_cycles(cycles) for term, cycles in terms.items()},
                        "limited_by": max(terms, key=terms.__getitem__),
                        "energy_pj": sum(energy_terms(chip, figures, 0).values()),
                        "dram_bytes": round(figures[rows.DRAM_BYTES] + figures[rows.PRELOAD_BYTES]),
                        "noc_byte_hops": round(figures[rows.BYTE_HOPS]),
                        "peak_memory_bytes": round(folded.fullest[ledger.numbers[leaf.name]]),
                    }
                )
    return table


def core_table(model: CostModel, mapping: Mapping) -> Table:
    """A row for each physical core; for each logical one, without a position, while the mapping is logical."""
    chip, extents = model.problem.chip, model.addresses(mapping).extents
    with model.at(mapping) as (ledger, folded):
        busy = ledger.core_figures(ledger.rows)[:, rows.BUSY]
        macs = sum((cost.work[arrays.MACS] for cost in ledger.costs.values()), np.zeros(len(folded.peaks)))
        tasks, cycles = (busy > 0).sum(axis=0), busy.sum(axis=0)
    logical, live = mapping.binding is None, set(chip.live_cores)
    return [
        {
            "core": core,
            **dict(zip("xy", (None, None) if logical else chip.position(core), strict=True)),
            "alive": logical or core in live,
            "tasks": int(tasks[core]),
            "macs": round(macs[core]),
            "busy_cycles": round(cycles[core]),
            "peak_memory_bytes": round(folded.peaks[core]),
            "planned_memory_bytes": int(extents[core]),
        }
        for core in (sorted(mapping.root.used_cores) if logical else range(chip.cores))
    ]


def link_table(model: CostModel, mapping: Mapping) -> Table:
    """A row for each directed link. A logical mapping has none."""
    if mapping.binding is None:
        return []
    chip = model.problem.chip
    with model.at(mapping) as (ledger, folded):
        network, loads = ledger.network, ledger.link_bytes(ledger.rows).sum(axis=(0, 1)).tolist()
    return [
        {
            **dict(zip(("from_x", "from_y"), chip.position(int(network.tail[link])), strict=True)),
            **dict(zip(("to_x", "to_y"), chip.position(int(network.head[link])), strict=True)),
            "level": chip.levels[int(network.level[link])].name,
            "bytes": round(load),
            "utilization": load / float(network.bandwidth[link]) / max(folded.latency, 1),
        }
        for link, load in enumerate(loads)
    ]


def buffer_table(model: CostModel, mapping: Mapping) -> Table:
    """A row for each buffer on each core."""
    addresses = model.addresses(mapping)
    return [
        {
            "core": core,
            "task": buffer.task,
            "use": buffer.use.value,
            "tensor": buffer.tensor,
            "first_phase": buffer.first_phase,
            "last_phase": buffer.last_phase,
            "address": int(offsets[core]),
            "bytes": int(buffer.sizes[core]),
        }
        for buffer, offsets in zip(addresses.buffers, addresses.offsets, strict=True)
        for core in np.flatnonzero(buffer.sizes).tolist()
    ]
