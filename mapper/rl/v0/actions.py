"""The fixed list of actions, and the loops that they name."""

from itertools import combinations, permutations

import numpy as np

from simulator.graph import BATCH, Task

SLOTS = "ngkcyx"
"""The loops that actions name. `slot_loops` gives each task's own."""

N, G, K, C, Y, X = range(WIDTH := len(SLOTS))

# The kinds of edit that the kernels carry out and estimate.
SPLIT, JOIN, NUDGE, SHIFT, SWAP, FIRST, LAST, COPY, HOLD, STREAM, KEEP, SPILL = range(12)

ADVISED = 12
TEMPLATES = ("spread", "follow producer", "follow reader", *(f"advice {rank + 1}" for rank in range(ADVISED)))
"""The actions that give all selected tasks one split."""

CURSOR = ("next", "skip", "undo")
NEXT, SKIP, UNDO = range(len(CURSOR))

VERBS = (
    *("fuse", "pipeline", "ungroup", "replicate", "unreplicate"),
    *("more steps", "fewer steps", "more bands", "fewer bands"),
    *("tile n", "tile k", "tile c", "tile y", "untile"),
)

PLACEMENTS = ("first cores", "middle cores", "last cores", "scattered cores")

_ESTIMATED = {
    **{f"split {SLOTS[a]}": (SPLIT, a, 0) for a in range(WIDTH)},
    **{f"join {SLOTS[a]}": (JOIN, a, 0) for a in range(WIDTH)},
    **{f"one more {SLOTS[a]}": (NUDGE, a, 1) for a in range(WIDTH)},
    **{f"one fewer {SLOTS[a]}": (NUDGE, a, -1) for a in range(WIDTH)},
    **{f"shift {SLOTS[a]} to {SLOTS[b]}": (SHIFT, a, b) for a, b in permutations(range(WIDTH), 2)},
    **{f"swap {SLOTS[a]} and {SLOTS[b]}": (SWAP, a, b) for a, b in combinations(range(WIDTH), 2)},
    **{f"{SLOTS[a]} first": (FIRST, a, 0) for a in range(WIDTH)},
    **{f"{SLOTS[a]} last": (LAST, a, 0) for a in range(WIDTH)},
    **{name: (COPY, template, 0) for template, name in enumerate(TEMPLATES)},
    "hold": (HOLD, 0, 0),
    "stream": (STREAM, 0, 0),
    "keep": (KEEP, 0, 0),
    "spill": (SPILL, 0, 0),
}
PATTERNS = np.array(list(_ESTIMATED.values()), np.int64)
FIRST_PLACEMENT = len(CURSOR) + len(VERBS)
FIRST_PATTERN = FIRST_PLACEMENT + len(PLACEMENTS)

ACTIONS = (*CURSOR, *VERBS, *PLACEMENTS, *_ESTIMATED)
"""The name of each action, by its number."""


def slot_loops(task: Task) -> tuple[str, ...]:
    """The task's loop in each slot, or "". Channels are `k` even where the task calls them `g`, as pools do."""
    loops = task.loops
    channels = "k" if "k" in loops or "g" not in loops else "g"
    other = next((loop for loop in ("g", "z", "b") if loop in loops and loop != channels), "")
    return (BATCH, *(loop if loop in loops else "" for loop in (other, channels, "c", "y", "x")))
