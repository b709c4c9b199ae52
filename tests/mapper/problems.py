import subprocess
import sys
from functools import cache
from pathlib import Path

from simulator import load_chip, load_graph
from simulator.context import cost_model
from simulator.verification import verify

DATA = Path(__file__).parents[1] / "data"
STMAP = str(Path(sys.executable).with_name("stmap"))
PAIR, CRAMPED = DATA / "pair.yaml", DATA / "cramped.yaml"
TINY = ("tiny_mlp", "tiny_rescnn", "tiny_unet", "tiny_transformer", "tiny_cnn_int8_qdq")


@cache
def graph(name):
    if not (DATA / f"{name}.onnx").exists():
        return load_graph(name)
    return load_graph(DATA / f"{name}.onnx", dims={"sequence": 32} if name == "tiny_transformer" else None)


def chip(name="tile16", *overrides):
    return load_chip(name, overrides)


def edp(metrics):
    return metrics.latency_cycles * metrics.energy_pj


def replays(result, **options):
    model, mapping = cost_model(result.context), result.context.mapping
    return verify(model.problem, mapping, model.addresses(mapping), result.metrics, **options).ok


def start(*args, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([STMAP, *map(str, args)], text=True, **pipes, **options)
