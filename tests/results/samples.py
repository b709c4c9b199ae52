"""Small models, results and commands for the tests of results, reports and sweeps."""

import sys
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from mapper import optimize
from mapper.cli import app
from simulator import load_chip
from tests.importers.models import Net
from tests.language.walks import DATA, graph_of

STMAP = Path(sys.executable).with_name("stmap")
TWO_CONV = ["--model", DATA / "two_conv.onnx", "--chip", DATA / "pair.yaml"]
AWKWARD_NAMES = [
    '=HYPERLINK("x")',
    "</script><script>document.title='ran'</script>",
    '<img src=x onerror="document.title=`ran`"><a href="x">link</a>',
    "007",
    "NA",
    "'quoted",
    "-a,b\rc\nd",
    "größe <!--",
]


def stmap(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def chain(folder, names, width=lambda _: 8):
    """A model with a task of each name."""
    net, inner = Net(folder), 8
    value = net.input(1, 32, inner)
    for place, name in enumerate(names):
        weight = net.ConstantOfShape(np.array([inner, inner := width(place)]))
        value = net.MatMul(value, weight, name=name)
    return net.save(value)


def searched(batch=1, **options):
    return optimize(graph_of("tiny_rescnn"), load_chip("tile16"), batch, **{"evals": 60} | options)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
