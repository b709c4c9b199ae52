"""Whole networks on `n150-like`, against their published speeds: `python -m experiments.trust.wormhole_networks`.

Both are searched for latency, in the preset's types. The preset's launch is fitted on ResNet-50 alone.
The speeds are Tenstorrent's (tenstorrent/tt-metal, commit 0206815, models/README.md).
"""

from typing import NamedTuple

import pandas as pd

from experiments.common import model
from experiments.trust.wormhole import PRESET, UNFITTED
from mapper import optimize
from simulator import load_chip

EVALUATIONS = 3000


class Case(NamedTuple):
    model: str
    batch: int
    images_per_s: int

    @property
    def milliseconds(self):
        return self.batch / self.images_per_s * 1e3


FITTED_ON = Case("resnet50_v1", 16, 4700)
CASES = (FITTED_ON, Case("vit_base", 8, 1370))


def predicted_ms(case, overrides):
    chip = load_chip(PRESET, overrides)
    metrics = optimize(model(case.model), chip, case.batch, objective="latency", evals=EVALUATIONS).metrics
    assert metrics.legal
    return metrics.latency_cycles / chip.clock * 1e3


def fit():
    """The launch in microseconds, by bisection, as the search finds another mapping for each."""
    short, long = 0, 64
    while long - short > 1:
        middle = (short + long) // 2
        is_too_fast = predicted_ms(FITTED_ON, {"core.launch": f"{middle} us"}) < FITTED_ON.milliseconds
        short, long = (middle, long) if is_too_fast else (short, middle)
    return long


def table():
    """A row for each network. `predicted` is the preset's, and `unfitted` is without its three constants."""
    rows = [
        {
            "table": "Wormhole, networks (ms)",
            "case": f"{case.model} at batch {case.batch}",
            "measured": case.milliseconds,
            "predicted": predicted_ms(case, {}),
            "unfitted": predicted_ms(case, UNFITTED),
            "held_out": case != FITTED_ON,
        }
        for case in CASES
    ]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(table().round(2).to_string(index=False))
    print(f"fitted: core.launch = {fit()} us")
