"""The address of each buffer of a mapping. The cost model plans these, and the replay uses them."""

from dataclasses import dataclass
from enum import StrEnum

from simulator.jit import Ints


class Use(StrEnum):
    READ = "read"  # what one of the task's reads brings from elsewhere: fetched tiles, or resident weights
    OUTPUT = "output"  # the tiles of an output that no reader keeps
    KEPT = "kept"  # a kept output, with a slot for each run that it outlives
    SUMS = "sums"  # accumulators, and then room for one tile of another piece's partial sums
    STATE = "state"  # the neuron state that lasts between timesteps, with a slot for each step over the batch
    CARRIED = "carried"  # the output for readers in the next timestep, with a slot for each step over the batch
    SHARED = "shared"  # an output in the shared buffers, with a slot for each run that it outlives
    STAGED = "staged"  # weights in the shared buffers, from which the cores fetch tiles


_LABELS = {
    Use.READ: "{tensor} for {task}",
    Use.STAGED: "{tensor} for {task}",
    Use.SUMS: "partial sums of {task}",
    Use.STATE: "state of {task}",
    Use.CARRIED: "last timestep's output of {task}",
}


@dataclass(frozen=True)
class Buffer:
    """One buffer on each of some cores. Pieces that share a core share its buffer, in the order of their numbers.

    A phase is a leaf's place in the tree's running order. Where figures are by core, the chip's shared buffers follow
    the last core.
    """

    task: str
    use: Use
    tensor: str
    read: int | None  # its place in `Task.reads`
    first_phase: int
    last_phase: int
    slots: int  # of a kept output: how many runs it holds
    sizes: Ints  # by physical core; zero where there is none

    @property
    def label(self) -> str:
        return _LABELS.get(self.use, "output of {task}").format(task=self.task, tensor=self.tensor)


@dataclass(frozen=True)
class AddressPlan:
    buffers: tuple[Buffer, ...]
    offsets: Ints  # [buffer, core]
    extents: Ints  # by core: the end of its highest buffer
