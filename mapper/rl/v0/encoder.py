"""What an agent sees of a mapping, and what its actions do to it. The environment and the `rl` searcher share it."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from math import log, log1p, log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapper.rl.v0 import features
from mapper.rl.v0 import tables as t
from mapper.rl.v0.actions import ACTIONS, ADVISED, CURSOR, FIRST_PATTERN, PATTERNS, TEMPLATES, VERBS, WIDTH, slot_loops
from mapper.rl.v0.estimates import ACTION_FEATURES, estimate_actions
from mapper.rl.v0.features import BOUND, GLOBAL_FEATURES, OBSERVATION_SIZE, STATE_FEATURES, TASK_FEATURES, Observation
from mapper.rl.v0.patterns import states_after
from mapper.rl.v0.selections import Selection, may_use_any_core, most_pieces, selections_at
from mapper.rl.v0.verbs import EditOrReason, apply_all, placements, resplit, store, structural_edits
from mapper.search.space import Edit
from simulator import Context, Metrics
from simulator.context import cost_model
from simulator.cost import Partition
from simulator.jit import Floats, Ints
from simulator.objectives import Objective
from simulator.schedule.nodes import Group, Leaf, Node, Order, Parts, Weights, part_count

Split = Sequence[tuple[str, Parts]]
Advise = Callable[[Context, str], Sequence[Split]]


class View(NamedTuple):
    """The actions on one selection. The cursor's own actions are never masked here."""

    observation: Observation
    mask: NDArray[np.bool_]
    keys: Ints  # equal for the same edit in the same surroundings
    selection: Selection
    edits: list[EditOrReason]  # for the actions on groups, copies, tiles and cores
    templates: Ints  # [template, column]: the splits that actions can copy

    @property
    def features(self) -> Observation:
        """[action, feature], as a view of the observation."""
        return self.observation[STATE_FEATURES:].reshape(len(ACTIONS), ACTION_FEATURES)

    def mask_out(self, actions: Sequence[int] | NDArray[np.bool_]) -> None:
        self.mask[actions] = False
        self.features[actions] = 0


class ActionEncoder:
    """Tasks are known by their index in the graph. Call `update` first, and after each change of the mapping."""

    def __init__(
        self, context: Context, objective: Objective, scope: Collection[str] | None = None, advise: Advise | None = None
    ) -> None:
        self.model = cost_model(context)
        self.names = [task.name for task in context.graph.tasks]
        self.tables = t.make_tables(self.model)
        self._objective = objective
        self._advise = advise
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._loops = [slot_loops(task) for task in context.graph.tasks]
        self.states = np.zeros((len(self.names), t.STATE), np.int64)
        self.kept = np.zeros(len(self.tables.reads), int)  # for each read, whether it comes from SRAM
        self._leaves: list[Leaf | None] = [None] * len(self.names)
        self._partitions: list[Partition] = []
        self._sizes: dict[object, list[int]] = {}
        self.set_scope(scope)
        self._cores = len(context.chip.live_cores)
        self._elasticities = objective.elasticities()
        self._constants = self._constant_features()

    def set_scope(self, scope: Collection[str] | None) -> None:
        """From the next `update`, only these tasks may change."""
        self._outside = frozenset() if scope is None else frozenset(self.names).difference(scope)
        self._locks: frozenset[str] | None = None
        self._running_order: tuple[str, ...] | None = None

    def update(self, context: Context, metrics: Metrics) -> None:
        self.context, self.metrics, mapping = context, metrics, context.mapping
        if mapping.locks != self._locks:
            self._locks, self._leaves, self._running_order = mapping.locks, [None] * len(self.names), None
            self._fixed = self._outside | mapping.locked_tasks
        self.evaluation = self.model.evaluate(mapping)
        leaves = list(map(self.evaluation.leaves.__getitem__, self.names))
        partitions = list(map(self.evaluation.partitions.__getitem__, self.names))
        for task, leaf in enumerate(leaves):
            if leaf is not self._leaves[task] or partitions[task] is not self._partitions[task]:
                self._update_task(task, leaf, partitions[task])
        self._leaves, self._partitions = list(leaves), partitions
        if mapping.root.tasks != self._running_order:
            self._running_order = mapping.root.tasks
            self.order = [self._numbers[name] for name in mapping.root.tasks if name not in self._fixed]
        latency, energy, hops = self._elasticities
        total = (latency + energy + hops) / 2
        per_cycle = latency / total / max(metrics.latency_cycles, 1)
        self._unit_costs = per_cycle, (energy + hops) / total / (metrics.energy_pj + 1)

    def selections(self, place: int) -> list[Selection]:
        """Those that begin with the task at a place in `order`."""
        root = self.context.mapping.root
        segment = root.children[root.child_with[self.names[self.order[place]]]]
        return selections_at(self.order, place, self._partitions, {self._numbers[name] for name in segment.tasks})

    def view(self, selection: Selection, undo_gain: float = 0.0) -> View:
        """`undo_gain` is what an undo would gain."""
        first = selection[0]
        selected = np.array(selection)
        producer, reader = self._neighbours(selection)
        nearby = [task for task in (*selection, producer, reader) if task >= 0]
        paths = {task: self.context.mapping.path(self.names[task]) for task in nearby}
        for task, path in paths.items():
            self.states[task, t.CORES] = most_pieces(path, self._cores)
        path = paths[first]
        leaves = [leaf for task in selection if (leaf := self._leaves[task])]
        observation = np.zeros(OBSERVATION_SIZE, np.float32)
        keys = np.zeros(len(ACTIONS), np.int64)
        structural: list[EditOrReason] = ["it acts on one task, and several are selected"] * len(VERBS)
        if len(selection) == 1:
            structural = structural_edits(self.context, path, self._partitions[first].iterations, self._may_change)
        narrow = [leaf for leaf in leaves if len(leaf.cores) < self._cores]
        movable = [leaf for leaf in narrow if may_use_any_core(paths[self._numbers[leaf.name]])]
        structural += placements(movable, self._cores)
        templates = self._templates(first, producer, reader)
        view = View(observation, np.zeros(len(ACTIONS), bool), keys, selection, structural, templates)
        scales = self._fill_global_features(observation, path, selected, undo_gain)
        task_rows = observation[GLOBAL_FEATURES:STATE_FEATURES].reshape(3, TASK_FEATURES)
        self._describe([first, producer, reader], scales, task_rows)
        rest = view.features[FIRST_PATTERN:], keys[FIRST_PATTERN:]
        estimate_actions(self.tables, self.states, self.kept, selected, PATTERNS, view.templates, scales, *rest)
        view.features[:FIRST_PATTERN, 0] = [True] * len(CURSOR) + [not isinstance(edit, str) for edit in structural]
        surroundings = hash((*leaves, path[1].name, self._partitions[first].iterations)) // 256
        keys[:FIRST_PATTERN] = surroundings + np.arange(FIRST_PATTERN)
        view.mask[:] = view.features[:, 0]
        return view

    def edit(self, view: View, action: int) -> EditOrReason:
        """What an action, other than the cursor's, does; or why it cannot be done."""
        if action < FIRST_PATTERN:
            return view.edits[action - len(CURSOR)]
        selected = np.array(view.selection)
        after = states_after(self.tables, self.states, selected, PATTERNS[action - FIRST_PATTERN], view.templates)
        changes = [(task, self.states[task].tolist(), after[task].tolist()) for task in view.selection]
        edits = [self._change(task, old, new) for task, old, new in changes if old != new]
        if not edits:
            return "it would change no selected task, or need more points or cores than there are"
        return partial(apply_all, edits)

    def task_features(self) -> Observation:
        """[task, feature]."""
        for task, name in enumerate(self.names):
            self.states[task, t.CORES] = most_pieces(self.context.mapping.path(name), self._cores)
        rows = np.zeros((len(self.names), TASK_FEATURES), np.float32)
        self._describe(range(len(self.names)), np.array(self._unit_costs), rows)
        return rows

    def _describe(self, tasks: Sequence[int], scales: Floats, rows: Observation) -> None:
        costs = np.array([features.cost_columns(self.evaluation, self.names[task]) for task in tasks])
        features.describe(self.tables, self.states, costs, scales, np.array(tasks), rows)

    def _change(self, task: int, old: list[int], new: list[int]) -> Edit:
        name = self.names[task]
        if new[t.HELD] != old[t.HELD]:
            residence = "stream" if old[t.HELD] else "pin" if self.model.problem.warm else "hold"
            return partial(store, name, [name], weights=residence)
        if new[t.KEEPS] != old[t.KEEPS]:
            readers = [reader for reader in self.context.graph.readers[name] if reader not in self._fixed]
            return partial(store, name, [name, *readers], output="keep" if new[t.KEEPS] else "spill")
        slots = (slot for slot in new[t.ORDER : t.ORDER + WIDTH] if new[t.PARTS + slot] > 1)
        return partial(resplit, name, {self._loops[task][slot]: new[t.PARTS + slot] for slot in slots})

    def _update_task(self, number: int, leaf: Leaf, partition: Partition) -> None:
        graph, iterations = self.context.graph, partition.iterations
        if (sizes := self._sizes.get((number, iterations))) is None:
            task, loops = partition.nest.task, self._loops[number]
            box = [iterations.extent(task, loop) if loop else 1 for loop in loops]
            limits = [extent if t.can_split(task, loop) else 1 for loop, extent in zip(loops, box, strict=True)]
            sizes = self._sizes[number, iterations] = [*box, *limits, iterations.runs, iterations.copies, 0]
        readers = graph.readers[leaf.name]
        spills = len(leaf.keep) < len(readers) or leaf.name in graph.results
        flags = leaf.weights is not Weights.STREAM, len(leaf.keep), spills, bool(leaf.tiles), leaf.name in self._fixed
        self.states[number] = [*_layout(self._loops[number], leaf.split), *sizes, *flags]
        if (old := self._leaves[number]) is None or old.keep != leaf.keep:
            for reader in readers:
                for read, (_, source) in enumerate(graph.by_name[reader].reads):
                    if source.tensor == leaf.name:
                        self.kept[self.tables.starts[self._numbers[reader], 0] + read] = reader in leaf.keep

    def _templates(self, first: int, producer: int, reader: int) -> Ints:
        templates = np.zeros((len(TEMPLATES), 2 * WIDTH), np.int64)
        for row, task in enumerate((first, producer, reader)):
            if task >= 0:
                templates[row] = self.states[task, : 2 * WIDTH]
        if self._advise and (advice := self._advise(self.context, self.names[first])[:ADVISED]):
            templates[-ADVISED:][: len(advice)] = [_layout(self._loops[first], tuple(split)) for split in advice]
        return templates

    def _neighbours(self, selection: Selection) -> tuple[int, int]:
        """The first task's main producer, and the first reader beyond the selection; -1 if there is none."""
        graph = self.context.graph
        name = self.names[selection[0]]
        producer = next((self._numbers[other] for other in graph.producers[name] if other != name), -1)
        readers = (self._numbers[reader] for task in selection for reader in graph.readers[self.names[task]])
        return producer, next((reader for reader in readers if reader not in selection), -1)

    def _may_change(self, node: Node) -> bool:
        return not self._fixed or self._fixed.isdisjoint(node.tasks)

    def _fill_global_features(
        self, observation: Observation, path: list[Node], selected: Ints, undo_gain: float
    ) -> NDArray[np.float64]:
        """Fills in the features of the selection, its segment, the totals and the chip; returns the kernels' scales."""
        metrics, evaluation, segment, sram = self.metrics, self.evaluation, path[1], self.tables.chip[t.SRAM]
        cycles = evaluation.timing(segment.name).cycles
        members = [evaluation.costs[task].figures for task in segment.tasks]
        room, segment_room = (
            max(sram - max(map(evaluation.fullest_core_bytes, tasks)), sram / 100)
            for tasks in ([self.names[task] for task in selected], segment.tasks)
        )
        dram_cycles = sum([one.dram_bytes + one.preload_bytes for one in members]) / self.tables.chip[t.DRAM_BANDWIDTH]
        values = [
            log2(len(selected)) / 4,
            log2(len(members)) / 4,
            any(isinstance(node, Group) and node.order is Order.PIPELINE for node in path),
            log2(segment.bands) / 4 if isinstance(segment, Group) else 0,
            cycles / max(metrics.latency_cycles, 1),
            sum([one.cycles for one in members]) / max(cycles, 1),
            dram_cycles / max(cycles, 1),
            room / sram,
            segment_room / sram,
            log(max(metrics.latency_cycles, 1) / max(metrics.latency_bound_cycles, 1)) / 2,
            log((metrics.energy_pj + 1) / (metrics.energy_bound_pj + 1)) / 2,
            log1p(metrics.overflow_bytes / sram) / 2,
            metrics.compute_utilization,
            metrics.load_balance,
            sum(self._objective.excesses(metrics)),
            10 * undo_gain,
        ]
        observation[:GLOBAL_FEATURES] = np.minimum(values + self._constants, BOUND)
        np.maximum(observation, -BOUND, out=observation)
        return np.array([*self._unit_costs, segment_room, room])

    def _constant_features(self) -> list[float]:
        chip = self.model.problem.chip
        figures = self.tables.chip.tolist()
        return [
            log2(figures[t.ALL_CORES]) / 6,
            chip.core.overlap,
            chip.has_dram,
            sum(level.multicast for level in chip.levels) / len(chip.levels),
            log(figures[t.DRAM_BANDWIDTH] / figures[t.LINK_BANDWIDTH]) / 3,
            log((figures[t.HOP_ENERGY] + 0.01) / (figures[t.WRITE_ENERGY] + 0.01)) / 3,
            *(each / sum(self._elasticities) for each in self._elasticities),
        ]


@lru_cache(maxsize=2**14)
def _layout(loops: tuple[str, ...], split: Split) -> tuple[int, ...]:
    """A split as the parts of each slot, and then the slots in order."""
    parts = {loops.index(loop): part_count(parts) for loop, parts in split if loop in loops}
    order = dict.fromkeys((*parts, *range(WIDTH)))
    return (*(parts.get(slot, 1) for slot in range(WIDTH)), *order)
