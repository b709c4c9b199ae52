"""Refuses, before any search, a problem that no mapping can fit on the chip."""

from math import ceil, prod

from simulator.errors import InfeasibleError
from simulator.estimate.footprints import cover_elements
from simulator.graph import LoopKind, Role
from simulator.schedule.problem import Problem


def check_can_fit(problem: Problem) -> None:
    _check_arrays_and_neurons(problem)
    _check_smallest_tiles(problem)
    _check_weights(problem)


def _check_smallest_tiles(problem: Problem) -> None:
    chip, graph = problem.chip, problem.graph
    sram, alignment = chip.core.sram, chip.core.alignment
    for task in graph.tasks:
        cut = [loop for loop, kind in task.kinds.items() if kind.can_tile or kind is LoopKind.ORDERED]
        point = {loop: (task.loops[loop] // 2, task.loops[loop] // 2) for loop in cut}
        outputs = prod(task.loops[loop] for loop in task.output_loops if loop not in point)
        sizes = [problem.stored_type(task.name).nbytes(outputs)]
        for position, (operand, source) in enumerate(task.reads):
            takes_room = position != problem.overwritten_read(task) and not problem.in_cells(task, operand)
            if source.region(point) and takes_room:
                elements = outputs if task.is_lookup(source) else cover_elements(source, point)
                sizes.append(problem.stored_type(source.tensor).nbytes(elements))
        if (need := sum(-(-size // alignment) * alignment for size in sizes)) > sram:
            raise InfeasibleError(
                f"{graph.name} cannot fit {chip.name}: task {task.name!r} lacks {need - sram:,} bytes, as its smallest "
                f"tile needs {need:,} and a core has {sram:,}; try --set core.sram={2 * need}"
            )


def _check_weights(problem: Problem) -> None:
    chip, graph, sram = problem.chip, problem.graph, problem.chip.core.sram
    weights = {name: problem.sample_bytes(name) for name, info in graph.tensors.items() if info.role is Role.WEIGHT}
    for source in (source for cells in problem.cells.values() for source in cells.operand.sources):
        weights.pop(source.tensor, None)
    room = chip.dram.capacity + len(chip.live_cores) * sram * (not chip.has_dram)
    if (lack := sum(weights.values()) - room) > 0:
        cores = -(-sum(weights.values()) // sram)
        chips = -(-cores // chip.cores_per_chip)
        remedy = "more DRAM" if chip.has_dram else f"at least {cores:,} cores, which is {chips:,} chips"
        largest = max(graph.tasks, key=lambda task: sum(weights.get(source.tensor, 0) for _, source in task.reads))
        raise InfeasibleError(
            f"{graph.name} cannot fit {chip.name}: it lacks {lack:,} bytes, as its weights take {lack + room:,} (most "
            f"in task {largest.name!r}) and the chip holds {room:,}; give it {remedy}"
        )


def _check_arrays_and_neurons(problem: Problem) -> None:
    graph, chip, core = problem.graph, problem.chip, problem.chip.core
    needs = []
    if core.crossbar:
        sizes = (prod(graph.by_name[name].loops[loop] for loop in own.loops) for name, own in problem.cells.items())
        arrays = sum(ceil(size / (core.crossbar.rows * core.crossbar.columns)) for size in sizes)
        needs.append(("crossbar arrays", arrays, core.crossbar.arrays))
    if core.neurons:
        neurons = problem.batch * sum(prod(task.output_shape) for task in graph.tasks if task.neurons)
        needs.append(("neurons", neurons, core.neurons))
    for what, needed, each in needs:
        if needed > (held := each * len(chip.live_cores)):
            raise InfeasibleError(
                f"{graph.name} cannot fit {chip.name} at batch {problem.batch}: it lacks {needed - held:,} {what}, as "
                f"it needs at least {needed:,} and the chip has {held:,}; give it {ceil(needed / each):,} cores or more"
            )
