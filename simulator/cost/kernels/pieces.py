"""Cuts a leaf's loops into a box for each piece."""

import numpy as np

from simulator.cost.kernels.arrays import PIECE, Pieces
from simulator.jit import Ints, kernel

# The columns of a split loop's row. It ends with the loop's cuts if its parts are uneven, and otherwise with zeros.
_LOOP, _PARTS, _CONTRACTED, _CUTS = range(4)


@kernel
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
