"""The simulator's speed and scaling: `python -m experiments.speed`. Writes results/speed.csv."""

import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import onnx
import pandas as pd

from experiments.chains import conv_chain
from experiments.common import STMAP, model, publish
from mapper import optimize
from simulator import load_chip, load_graph

ROUNDS = 3000


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def command_seconds(*args: object, **environment: str) -> float:
    started = time.perf_counter()
    subprocess.run([STMAP, *map(str, args)], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - started


def rounds_per_second() -> float:
    """Each round splits another task another way, so none is answered from a cache."""
    context = optimize(model("resnet50_v1"), load_chip("tile64"), 16, flow="rule").context
    shapes = [dict(zip("kyx", parts, strict=True)) for parts in product((1, 2, 4, 8), range(1, 8), range(1, 8))]
    kinds = {str(task.loops): task for task in context.graph.tasks if task.macs and "y" in task.loops}
    edits = [(task.name, s) for task in kinds.values() for s in shapes if 8 <= s["k"] * s["y"] * s["x"] <= 64]
    edits = random.Random(0).sample(edits, min(ROUNDS, len(edits)))

    def run() -> None:
        for task, parts in edits:
            context.split(task, **parts)
            context.evaluate()
            context.undo()

    return len(edits) / cpu_seconds(run)


def map_chain(folder: Path, length: int) -> float:
    widths = random.Random(length).choices(range(16, 200, 8), k=length + 1)
    onnx.save(conv_chain(widths, 28), path := folder / f"chain{length}.onnx")
    return cpu_seconds(lambda: optimize(load_graph(path), load_chip("tile64"), flow="rule", out=folder / "out"))


def map_grid(folder: Path, side: int) -> float:
    chip = load_chip("tile64", [f"levels.0.grid=[{side},{side}]"])
    return cpu_seconds(partial(optimize, model("resnet50_v1"), chip, 16, flow="rule", out=folder / "out"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        demo = ("map", "resnet18", "--chip", "tile16", "--evals", 500, "--out", folder / "out")
        first, again = (command_seconds(*demo, NUMBA_CACHE_DIR=str(folder / "kernels")) for _ in range(2))
        map_chain(folder, 20)  # loads the kernels
        figures = {
            "edit-evaluate-undo rounds a second": rounds_per_second(),
            "seconds to map 200 tasks": map_chain(folder, 200),
            "seconds to map 2,000 tasks": map_chain(folder, 2000),
            "seconds to map onto 64 cores": map_grid(folder, 8),
            "seconds to map onto 1,024 cores": map_grid(folder, 32),
            "peak memory of all these, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
            "seconds to compile the kernels": first - again,
            "seconds for stmap --help": min(command_seconds("--help") for _ in range(3)),
        }
    publish("speed", pd.DataFrame(figures.items(), columns=["figure", "value"]))


if __name__ == "__main__":
    main()
