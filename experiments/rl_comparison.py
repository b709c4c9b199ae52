"""Compares the searchers at a small budget, and writes results/rl_comparison.csv.

python -m experiments.rl_comparison MODEL.onnx... [--evals 500] [--seeds 3] [--policy FILE]

Each figure is the rule flow's EDP over the searcher's, as a geometric mean over the seeds: more is better. `formula`
is the rl searcher with nothing learned, and `default` is the flow without --searcher.
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from experiments.common import RESULTS
from mapper import Result, optimize
from mapper.rl.policy import Policy
from mapper.rl.searcher import PolicySearcher
from mapper.rl.v0.actions import ACTIONS
from mapper.rl.v0.features import STATE_FEATURES
from simulator import load_chip, load_graph
from simulator.files import write_files


class Formula:
    """Ranks actions by the estimated gain that the observation holds."""

    def logits(self, observation: np.ndarray) -> np.ndarray:
        features = observation[STATE_FEATURES:].reshape(len(ACTIONS), -1)
        return np.where(features[:, 0] > 0, 2 * features[:, 1], -np.inf)


def edp(result: Result) -> float:
    if not result.metrics.legal:
        raise RuntimeError(f"{result.context.graph.name}: {result.metrics.violations[0]}")
    return result.metrics.latency_cycles * result.metrics.energy_pj


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--chip", default="tile16")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--sequence", type=int, default=128, help="for the models that have such a dimension")
    parser.add_argument("--evals", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--policy")
    options = parser.parse_args()
    searchers = {name: name for name in ("random", "anneal", "greedy")}
    searchers |= {"formula": PolicySearcher(Formula()), "rl": PolicySearcher(Policy.load(options.policy))}
    searchers["default"] = None
    chip, gains, seconds = load_chip(options.chip), {}, dict.fromkeys(searchers, 0.0)
    for model in options.models:
        graph = load_graph(model, {"sequence": options.sequence} if b"sequence" in Path(model).read_bytes() else {})
        rule, row = edp(optimize(graph, chip, options.batch, flow="rule")), {}
        for name, searcher in searchers.items():
            began, budget = time.process_time(), {"searcher": searcher, "evals": options.evals}
            found = [edp(optimize(graph, chip, options.batch, seed=seed, **budget)) for seed in range(options.seeds)]
            row[name] = rule / geometric_mean(found)
            seconds[name] += (time.process_time() - began) / options.seeds / len(options.models)
        gains[graph.name] = row
        print(graph.name, {name: round(gain, 3) for name, gain in row.items()}, flush=True)
    table = pd.DataFrame.from_dict(gains, orient="index")
    table.loc["geometric mean"] = table.apply(geometric_mean)
    table.loc["cpu seconds a run"] = seconds
    write_files({RESULTS / "rl_comparison.csv": table.round(3).to_csv(index_label="model")})
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
