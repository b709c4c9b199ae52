"""A replay's memories: an arena for each core and shared buffer, and one for DRAM, all of float64s."""

from functools import cache, partial
from math import ceil

import numpy as np

from simulator.errors import StmapError
from simulator.graph.view import Array
from simulator.memory import Arena
from simulator.replay.program import Program, ReplayError
from simulator.replay.regions import Area, Region
from simulator.schedule.problem import Problem
from simulator.tensor import DRAM, Device, DType, Layout, ShadowMemory, Tensor

# Unwritten and freed addresses hold poison, a positive NaN. A NaN that the network computes is stored as negative.
_COMPUTED_NAN = np.copysign(np.nan, -1.0)
_MAX_SHADOW_BYTES = 16 * 2**30


def write(tensor: Tensor, values: Array) -> None:
    values = np.asarray(values, np.float64)
    undefined = np.isnan(values)
    tensor.copy_from(np.where(undefined, _COMPUTED_NAN, values) if undefined.any() else values)


def is_poisoned(values: Array) -> bool:
    undefined = np.isnan(values)
    return bool(undefined.any() and (undefined & ~np.signbit(values)).any())


def _layout(box: Region, region: Region) -> Layout:
    """Where the elements of `region` lie, if those of `box` are packed in row-major order."""
    shape, strides, offset, stride = [], [], 0, 1
    for whole, part in zip(reversed(box), reversed(region), strict=True):
        if part.start not in whole or part[-1] not in whole:
            raise ReplayError("reaches outside the block that it addresses")
        shape.append(len(part))
        strides.append(stride * (part.step // whole.step))
        offset += stride * whole.index(part.start)
        stride *= len(whole)
    return Layout(tuple(shape[::-1]), tuple(strides[::-1]), offset)


def _cells_per_byte(problem: Problem) -> int:
    """How many elements of the narrowest type share an address."""
    types = {problem.chip.precision.accumulator, *map(problem.stored_type, problem.graph.tensors)}
    return ceil(8 / min(dtype.element.bits for dtype in types))


def check_host_memory(program: Program) -> None:
    """Refuses a program whose arenas would take too much of the host's memory."""
    dram = max((s.address + s.samples * s.sample_bytes for s in program.dram.values()), default=0)
    needed = DType.F64.nbytes(dram + int(program.plan.extents.sum())) * _cells_per_byte(program.problem)
    if needed > _MAX_SHADOW_BYTES:
        raise StmapError(
            f"checking the numbers would take {needed / 2**30:,.0f} GiB of memory, over the limit of "
            f"{_MAX_SHADOW_BYTES // 2**30}; map a smaller batch, or check counts and time with --skip-numbers"
        )


class Memories:
    def __init__(self, program: Program) -> None:
        problem, plan = program.problem, program.plan
        self._problem, self._plan, self._stored = problem, plan, program.dram
        backing = partial(ShadowMemory, cells_per_byte=_cells_per_byte(problem))
        sizes = np.array([buffer.sizes for buffer in plan.buffers], np.int64).reshape(plan.offsets.shape)
        self._cores = {
            core: Arena(Device.core(core), sizes[:, core], plan.offsets[:, core], backing)
            for core in np.flatnonzero(sizes.any(axis=0)).tolist()
        }
        self._starts, self._ends = plan.offsets.tolist(), (plan.offsets + sizes).tolist()
        spans = np.array([(s.samples * s.sample_bytes, s.address) for s in self._stored.values()], np.int64)
        self._dram = Arena(DRAM, spans.reshape(-1, 2)[:, 0], spans.reshape(-1, 2)[:, 1], backing)
        self._first = np.array([buffer.first_phase for buffer in plan.buffers])
        self._last = np.array([buffer.last_phase for buffer in plan.buffers])
        self._phase = 0
        self._layout = cache(_layout)

    def on_core(self, area: Area, address: int, dtype: DType, box: Region, region: Region | None = None) -> Tensor:
        """A view of `region`, out of a `box` that is packed at `address`."""
        layout, buffer = self._layout(box, box if region is None else region), self._plan.buffers[area.buffer]
        start, end = self._starts[area.buffer][area.place], self._ends[area.buffer][area.place]
        if address < start or address + dtype.nbytes(layout.span[1]) > end:
            raise ReplayError(f"leaves the buffer of {buffer.label}, [{start:,}, {end:,}), from address {address:,}")
        if self._phase < buffer.first_phase:
            raise ReplayError(f"uses the buffer of {buffer.label} before it is live")
        return Tensor(self._cores[area.place].memory, address, dtype, layout)

    def in_dram(self, tensor: str, sample: int, region: Region | None = None) -> Tensor:
        stored, box = self._stored[tensor], tuple(map(range, self._problem.graph.tensors[tensor].shape))
        address = stored.address + sample % stored.samples * stored.sample_bytes
        layout = self._layout(box, box if region is None else region)
        return Tensor(self._dram.memory, address, self._problem.stored_type(tensor), layout)

    def enter(self, phase: int) -> None:
        """Moves to a phase, and frees the buffers that were live until now and are not live in it."""
        was, stays = ((self._first <= at) & (at <= self._last) for at in (self._phase, phase))
        for buffer in np.flatnonzero(was & ~stays).tolist():
            for core in np.flatnonzero(self._plan.buffers[buffer].sizes).tolist():
                self._cores[core].free(buffer)
        self._phase = phase

    def end_segment(self, segment: int) -> None:
        """Frees what no later segment loads from DRAM."""
        for number, stored in enumerate(self._stored.values()):
            if stored.last_segment == segment:
                self._dram.free(number)
