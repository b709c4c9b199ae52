"""Reads on one Wormhole's networks, against their measured times: `python -m experiments.trust.transfers`."""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.trust.wormhole import PRESET, UNFITTED
from simulator import load_chip
from simulator.traffic import Transfer, time_transfers

DATA = Path(__file__).parents[1] / "data"
QUANTITIES = {
    "latency_cycles": "Wormhole, transfers (cycles)",
    "replay_cycles": "Wormhole, replayed transfers (cycles)",
}


def measurements():
    """Every other case is fitted."""
    cases = pd.read_csv(DATA / "wormhole_noc_times.csv")
    return cases.assign(held_out=cases.index % 2 == 1)


def predictions(cases, overrides):
    chip, found = load_chip(PRESET, overrides), []
    by_case = pd.read_csv(DATA / "wormhole_noc_transfers.csv").groupby("case")
    for case in cases["case"]:
        transfers = [
            Transfer(chip.core_at(row.from_x, row.from_y), chip.core_at(row.to_x, row.to_y), row.bytes, row.network)
            for row in by_case.get_group(case).itertuples()
        ]
        found.append(time_transfers(chip, transfers))
    return pd.DataFrame(found, index=cases.index)


def fit():
    """The latency of a port with the least mean |log(static / measured)|. It adds to each time once."""
    cases, latencies = measurements().query("not held_out"), np.arange(0, 1000, 10)
    times = predictions(cases, UNFITTED)["latency_cycles"].to_numpy() + latencies[:, None]
    return int(latencies[np.abs(np.log(times / cases["cycles"].to_numpy())).mean(axis=1).argmin()])


def table():
    """A row for each case, static and replayed. `predicted` is the preset's."""
    cases = measurements()
    predicted, unfitted = predictions(cases, {}), predictions(cases, UNFITTED)
    parts = [
        {
            "table": name,
            "case": cases["case"],
            "measured": cases["cycles"],
            "predicted": predicted[quantity],
            "unfitted": unfitted[quantity],
            "held_out": cases["held_out"],
        }
        for quantity, name in QUANTITIES.items()
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


if __name__ == "__main__":
    print(table().to_string(index=False))
    print("fitted: noc.port_latency =", fit())
