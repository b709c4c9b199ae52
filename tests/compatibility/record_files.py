"""Runs the release's commands, and keeps the files that they write."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import chdir

from simulator import load_chip
from tests.compatibility.commands import COMMANDS, PLACEHOLDER, TEXT_SUFFIXES, answer, stmap
from tests.compatibility.figures import V1
from tests.compatibility.record_mappings import PRESETS
from tests.spiking import networks

SWEEP = """\
models:
  - two_conv.onnx
  - {model: ring.nir, timesteps: 4, rate: 0.5}
chips: cramped.yaml
batch: 2
objective: "latency:2,energy:1"
set:
  dram.capacity: [1 GiB, 0]
  core.sram: [64 B, 4 KiB]
evals: 50
"""
BUFFERS = "id,lower,upper,size\ninput,0,2,100\nhidden,1,3,250\nskip,1,4,60\noutput,2,4,120\n"


def record_files(scratch):
    for name in ("cramped.yaml", "two_conv.onnx", "tiny_mlp.onnx", "tiny_rescnn.onnx"):
        shutil.copy(V1.parent / name, scratch)
    networks.ring(scratch, 24, 40).rename(scratch / "ring.nir")
    (scratch / "sweep.yaml").write_text(SWEEP)
    (scratch / "buffers.csv").write_text(BUFFERS)
    (scratch / "chips").mkdir()
    with chdir(scratch):
        answers = {name: answer(command) for name, command in COMMANDS.items()}
        _interrupt_a_search(scratch)
        for preset in PRESETS:
            (scratch / "chips" / f"{preset}.yaml").write_text(stmap(f"chips {preset}").stdout)
        answers["chips"] = {preset: load_chip(preset).to_data() for preset in PRESETS}
        answers["verify"] = {name: answer(f"verify results/{name}") for name in ("searched", "pareto", "spiking")}
    (scratch / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    _keep(scratch)


def _interrupt_a_search(scratch):
    arguments = "map tiny_rescnn.onnx --chip cramped.yaml --batch 2 --evals 1000000 --out results/interrupted"
    code = "from mapper.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", code, *arguments.split()]) as search:
        while search.poll() is None and not (scratch / "results/interrupted/checkpoint/mapping.json").exists():
            time.sleep(0.1)
        time.sleep(0.5)
        search.kill()


def _keep(scratch):
    """Reports take 5 MB each, and tests/data has the ONNX models already."""
    shutil.rmtree(V1 / "files", ignore_errors=True)
    shutil.copytree(scratch, V1 / "files", ignore=shutil.ignore_patterns("*.html", "*.onnx", "*.svg"))
    for path in (V1 / "files").rglob("*"):
        if path.suffix in TEXT_SUFFIXES:
            path.write_bytes(path.read_bytes().replace(bytes(scratch), PLACEHOLDER))
