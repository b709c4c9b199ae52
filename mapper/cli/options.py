"""The arguments and options that commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mapper.cli.output import tell
from simulator.errors import StmapError

if TYPE_CHECKING:
    from simulator import Context
    from simulator.graph import Graph

_MODEL_HELP = "An .onnx file, or resnet18, resnet50, mobilenet_v2, vgg16, bert or gpt."

Model = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]
ModelOption = Annotated[str, Option("--model", metavar="MODEL", help=_MODEL_HELP)]
Folder = Annotated[Path, Argument(metavar="DIR", help="A result folder, or its mapping.json.")]
ChipName = Annotated[str, Option("--chip", metavar="CHIP", help="A YAML file, or a preset: see `stmap chips`.")]
Batch = Annotated[int, Option("--batch", metavar="N", help="The number of inputs in a run.")]
Dims = Annotated[list[str] | None, Option("--dim", metavar="NAME=VALUE", help="Binds a symbolic dimension.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Overrides a chip field, as in core.sram=512KiB.")
]
Warm = Annotated[bool, Option("--warm", help="Pinned weights are already in place, as in steady serving.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="The result folder.")]
Start = Annotated[Path | None, Option("--start", metavar="DIR|SCRIPT", help="A mapping to start from.")]
Json = Annotated[bool, Option("--json", help="Prints one JSON object, and all else on standard error.")]


def open_graph(model: str, dims: list[str] | None) -> Graph:
    from simulator import load_graph

    bound = {}
    for text in dims or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value.isdecimal() or len(value) > 18:
            raise StmapError(f"--dim {text!r}: write a name and a whole number, as in --dim sequence=128")
        bound[name] = int(value)
    graph = load_graph(model, dims=bound)
    for warning in graph.warnings:
        tell(f"warning: {warning}")
    return graph


def open_context(
    model: str, chip: str, batch: int, dims: list[str] | None, overrides: list[str] | None, warm: bool
) -> Context:
    from simulator import Context, load_chip

    hardware = load_chip(chip, overrides or ())
    return Context(open_graph(model, dims), hardware, batch, warm=warm)


def starting_point(context: Context, start: Path) -> Context:
    from simulator import Context
    from simulator.msl import run_script

    if start.is_dir() or start.suffix.lower() == ".json":
        return Context.load(start)
    run_script(context, start, echo=tell)
    return context
