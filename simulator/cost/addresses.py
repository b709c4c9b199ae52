"""Lists a mapping's buffers in SRAM, and gives them addresses."""

import numpy as np

from simulator.cost.evaluation import Evaluation
from simulator.graph import Graph
from simulator.jit import Ints
from simulator.memory import peak_bytes, plan
from simulator.schedule.addresses import AddressPlan, Buffer
from simulator.schedule.problem import Problem


def list_buffers(graph: Graph, evaluation: Evaluation) -> tuple[Buffer, ...]:
    """In running order."""
    found = []
    for task in evaluation.mapping.root.tasks:
        for allocation in evaluation.breakdown(task).allocations:
            if allocation.use and allocation.amounts.any():
                first, last, runs = evaluation.live_range(task, allocation.lifetime)
                tensor = task if allocation.read is None else graph.by_name[task].reads[allocation.read][1].tensor
                sizes = allocation.amounts.astype(np.int64) * runs
                slots = allocation.slots * runs
                found.append(Buffer(task, allocation.use, tensor, allocation.read, first, last, slots, sizes))
    return tuple(found)


def plan_addresses(problem: Problem, evaluation: Evaluation) -> AddressPlan:
    """Cores with the same buffers get the same plan. If the live bytes overflow, no effort goes into a tight one."""
    buffers, peaks, core = list_buffers(problem.graph, evaluation), evaluation.peaks(), problem.chip.core
    lower = np.array([buffer.first_phase for buffer in buffers], np.int64)
    upper = np.array([buffer.last_phase + 1 for buffer in buffers], np.int64)
    sizes = np.array([buffer.sizes for buffer in buffers], np.int64).reshape(len(buffers), len(peaks)).T.copy()
    offsets, extents = np.zeros_like(sizes), np.zeros(len(peaks), np.int64)
    planned: dict[bytes, Ints] = {}
    strategy = "first-fit" if peaks.max() > core.sram else "best"
    for number, own in enumerate(sizes):
        if (key := own.tobytes()) not in planned:
            planned[key] = plan(lower, upper, own, strategy=strategy, alignment=core.alignment, capacity=core.sram)  # type: ignore[arg-type]
        offsets[number] = planned[key]
        extents[number] = peak_bytes(planned[key], own)
    return AddressPlan(buffers, offsets.T, extents)
