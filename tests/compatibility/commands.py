"""The commands that wrote tests/data/v1/files, from within that folder."""

import json

from typer.testing import CliRunner

from mapper.cli import app

# Saved files name their model by its absolute path. This stands for the folder in that path.
PLACEHOLDER = b"@FOLDER@"
TEXT_SUFFIXES = (".json", ".msl", ".csv")

# For each result folder, the model and the options that describe its problem.
PROBLEMS = {
    "searched": "tiny_rescnn.onnx --chip cramped.yaml --batch 4 --warm",
    "pareto": "tiny_mlp.onnx --chip cramped.yaml --batch 8",
    "spiking": "ring.nir --chip loihi-like --set levels.1.grid=[2,1] --set core.neurons=16 --timesteps 8 --rate 0.25",
    "study": "two_conv.onnx --chip cramped.yaml",
    "built_in": "resnet18 --chip tile16 --batch 4",
}
SEARCHES = {"pareto": "--pareto latency,energy", "study": "--searcher optuna"}
TRAIN = "train two_conv.onnx --chip cramped.yaml --out policy"

COMMANDS = {
    **{
        name: f"map {problem} {SEARCHES.get(name, '')} --evals 100 --out results/{name}"
        for name, problem in PROBLEMS.items()
    },
    "sweep": "sweep sweep.yaml --workers 1 --out sweep",
    "train": f"{TRAIN} --steps 512",
    "alloc": "alloc buffers.csv --alignment 16 --out plan.csv",
    "inspect": "inspect tiny_rescnn.onnx",
}


def stmap(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def answer(command):
    """What a command prints with --json, and its exit status."""
    done = stmap(f"{command} --json")
    assert done.stdout, done.output
    return json.loads(done.stdout) | {"exit_status": done.exit_code}
