"""Times `stmap/Mapping-v0` under random open actions, and writes results/env_speed.csv.

python -m experiments.env_speed [--steps 6000]
"""

import argparse
import time

import gymnasium
import numpy as np
import pandas as pd

import envs  # noqa: F401
from experiments.common import RESULTS
from mapper import optimize
from simulator import load_chip, load_graph
from simulator.files import write_files

PROBLEMS = [("resnet50", "tile16", "new"), ("resnet50", "tile16", "rule"), ("resnet50", "tile64", "new")]
PROBLEMS += [("bert", "tile16", "new")]


def measure(model: str, chip: str, start: str, steps: int) -> dict[str, object]:
    problem = {"model": model, "chip": chip, "batch": 4}
    if start == "rule":
        problem = {"start": optimize(load_graph(model), load_chip(chip), 4, flow="rule").context}
    env, rng = gymnasium.make("stmap/Mapping-v0", **problem), np.random.default_rng(0)
    _, info = env.reset(seed=0)
    began = time.process_time()
    for _ in range(steps):
        choices = np.flatnonzero(info["action_mask"])
        _, _, terminated, truncated, info = env.step(choices[rng.integers(len(choices))])
        if terminated or truncated:
            _, info = env.reset()
    rate = round(steps / (time.process_time() - began))
    return {"model": model, "chip": chip, "start": start, "steps": steps, "steps_per_cpu_second": rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6_000)
    steps = parser.parse_args().steps
    measure("resnet18", "tile16", "new", 500)  # Keeps compiling and loading the kernels out of the time.
    table = pd.DataFrame(measure(*problem, steps) for problem in PROBLEMS)
    write_files({RESULTS / "env_speed.csv": table.to_csv(index=False)})
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
