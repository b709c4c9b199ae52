import json
import subprocess
import sys

from tests.spiking.networks import ring


def stmap(*args):
    command = [sys.executable, "-c", "from mapper.cli import main; main()", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_options_of_a_spiking_run_reach_the_figures(tmp_path):
    job = "map", ring(tmp_path), "--chip", "loihi-like", "--flow", "rule", "--out", tmp_path / "out", "--json"
    found = stmap(*job, "--timesteps", 10, "--rate", "0.5", "--rate", "cells=25%")
    assert json.loads(found.stdout)["macs"] == 10 * (32 * 0.5 + 64 * 0.25)
    refused = stmap(*job, "--rate", "often")
    assert refused.returncode == 2
    assert "--rate 'often': write a number" in refused.stderr
