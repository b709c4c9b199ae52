"""Cuts a leaf's loops into a box for each piece, and its output into a shard for each."""

import numpy as np

from simulator.cost.kernels.arrays import PIECE, Pieces, ShardLayout
from simulator.jit import Ints, fixed_kernel

# The columns of a split loop's row. It ends with the loop's cuts if its parts are uneven, and otherwise with zeros.
_LOOP, _PARTS, _CONTRACTED, _CUTS = range(4)


@fixed_kernel
def cut_pieces(band_boxes: Ints, split: Ints, copies: Ints, cores: Ints) -> Pieces:
    """`split` has a row for each split loop, and `copies` has (first sample, is a spare) for each copy."""
    bands, loops, _ = band_boxes.shape
    boxes = np.empty((bands, len(cores), loops, 2), np.int64)
    info = np.empty(len(cores), PIECE)
    for band in range(bands):
        for piece in range(len(cores)):
            box = boxes[band, piece]
            for loop in range(loops):
                box[loop, 0], box[loop, 1] = band_boxes[band, loop, 0], band_boxes[band, loop, 1]
            # A piece's number has a digit for each split loop, the last varying fastest. What is left is its copy.
            copy = owner = piece
            stride = 1
            for row in range(len(split) - 1, -1, -1):
                loop, parts = split[row, _LOOP], split[row, _PARTS]
                copy, part = divmod(copy, parts)
                start, extent = box[loop, 0], box[loop, 1] - box[loop, 0]
                if split[row, _CUTS + 1]:
                    box[loop, 0], box[loop, 1] = split[row, _CUTS + part], split[row, _CUTS + part + 1]
                else:
                    box[loop, 0], box[loop, 1] = start + extent * part // parts, start + extent * (part + 1) // parts
                owner -= part * stride * split[row, _CONTRACTED]
                stride *= parts
            box[0, 0] += copies[copy, 0]
            box[0, 1] += copies[copy, 0]
            info[piece].core = cores[piece]
            info[piece].owner = owner
            info[piece].spare = copies[copy, 1] > 0
    return Pieces(boxes, info)


@fixed_kernel
def shard_layout(pieces: Pieces, split: Ints, axis_loops: Ints, samples: Ints, joined_loop: int) -> ShardLayout:
    """`axis_loops` has the loop of each axis after the batch, whose shards' edges and offsets are `samples`.

    If the output outlives its bands, then their shards lie side by side along `joined_loop`.
    """
    boxes, axes = pieces.boxes, 1 + len(axis_loops)
    bands, joined = (len(boxes), 1) if joined_loop < 0 else (1, len(boxes))
    most_parts = 1
    for row in range(len(split)):
        most_parts = max(most_parts, split[row, _PARTS])
    width = max(samples.shape[1], joined * most_parts + 1)
    edges, offsets = np.empty((bands, axes, width), np.int64), np.empty((axes, width), np.int64)
    counts = np.empty(axes, np.int64)
    counts[0] = samples.shape[1] - 1
    for shard in range(samples.shape[1]):
        offsets[0, shard] = samples[1, shard]
        for band in range(bands):
            edges[band, 0, shard] = samples[0, shard]
    for axis in range(1, axes):
        loop, parts, stride = axis_loops[axis - 1], 1, 1
        for row in range(len(split)):
            if split[row, _LOOP] == loop:
                parts, stride = split[row, _PARTS], 1
            else:
                stride *= split[row, _PARTS]
        counts[axis] = parts * (joined if loop == joined_loop else 1)
        for shard in range(counts[axis]):
            offsets[axis, shard] = shard % parts * stride
            for band in range(bands):
                box = boxes[band + shard // parts, offsets[axis, shard]]
                edges[band, axis, shard], edges[band, axis, shard + 1] = box[loop, 0], box[loop, 1]
    return ShardLayout(edges, offsets, counts)
