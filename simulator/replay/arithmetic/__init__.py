"""What each task computes, over any box of its loops. It knows nothing of mappings or memories."""

from simulator.graph.view import Read
from simulator.replay.arithmetic.boxes import Box, gather
from simulator.replay.arithmetic.tasks import accumulate, advance, combine, finish
from simulator.replay.arithmetic.whole import interpret, outputs, reader_of

__all__ = ["Box", "Read", "accumulate", "advance", "combine", "finish", "gather", "interpret", "outputs", "reader_of"]
