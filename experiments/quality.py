"""Mappings against their bounds and the replay: `python -m experiments.quality`. Writes results/quality.csv."""

import pandas as pd

from experiments.common import MODELS, model, publish, replayed_cycles
from mapper import optimize
from simulator import load_chip

BATCH, SECONDS = 4, 3


def measure(name: str) -> dict[str, object]:
    found = optimize(model(name), load_chip("tile16"), BATCH, seconds=SECONDS)
    metrics = found.metrics
    return {
        "model": name,
        "tasks": len(model(name).tasks),
        "latency_cycles": metrics.latency_cycles,
        "latency_over_bound": metrics.latency_cycles / metrics.latency_bound_cycles,
        "energy_over_bound": metrics.energy_pj / metrics.energy_bound_pj,
        "static_over_replayed": metrics.latency_cycles / replayed_cycles(found.context),
    }


def main() -> None:
    publish("quality", table := pd.DataFrame(map(measure, MODELS)))
    errors = (table["static_over_replayed"] - 1).abs()
    print(f"median latency: {table['latency_over_bound'].median():.2f} x the bound")
    print(f"static latency against the replay: median {errors.median():.1%}, worst {errors.max():.1%}")


if __name__ == "__main__":
    main()
