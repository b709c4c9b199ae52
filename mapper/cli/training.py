"""`stmap train`."""

from importlib.util import find_spec
from math import isfinite
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

from typer import Argument, Option

from mapper.cli import options as shared
from mapper.cli.output import answer, compile_notice
from simulator.errors import StmapError

_RECENT_EPISODES = 20


def train(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="The .onnx files or built-in models to train on.")],
    chip: Annotated[list[str], Option("--chip", metavar="CHIP", help="A YAML file or a preset; repeatable.")],
    batch: Annotated[list[int] | None, Option(metavar="N", help="The inputs in a run; repeatable.")] = None,
    dim: shared.Dims = None,
    overrides: shared.Overrides = None,
    warm: shared.Warm = False,
    objective: Annotated[str, Option(metavar="NAME", help="As for `stmap map`.")] = "edp",
    steps: Annotated[int, Option(metavar="N", help="In all, those of a resumed training included.")] = 50_000,
    unplanned: Annotated[
        bool, Option("--unplanned", help="Episodes start with every task on one core, not from the rule flow.")
    ] = False,
    policy: Annotated[
        str | None, Option(metavar="FILE", help="A policy to start from; `shipped` for stmap's own.")
    ] = None,
    learning_rate: Annotated[float, Option(metavar="RATE", help="Adam's step size.")] = 1e-3,
    seed: Annotated[int, Option(metavar="N", help="Seeds the training.")] = 0,
    resume: Annotated[bool, Option("--resume", help="Goes on from the checkpoint in --out.")] = False,
    out: Annotated[Path, Option(metavar="DIR", help="For the policy, its checkpoint and its curve.")] = Path(
        "out/policy"
    ),
    as_json: shared.Json = False,
) -> None:
    """Trains a policy for `stmap map --searcher rl`, on every combination of the models, chips and batches."""
    if not all(map(find_spec, ("torch", "sb3_contrib"))):
        raise StmapError("training needs PyTorch and sb3-contrib; install them with: pip install 'stmap[rl]'")
    if steps < 1:
        raise StmapError(f"--steps is {steps}; give 1 or more")
    if not (isfinite(learning_rate) and 0 < learning_rate <= 1):
        raise StmapError(f"--learning-rate is {learning_rate}; give a number above 0 and up to 1, such as 0.001")
    if resume and not (out / "checkpoint.npz").exists():
        raise StmapError(f"--resume: {out} holds no checkpoint.npz; give the --out of the earlier training")
    from rich.console import Console
    from rich.progress import Progress

    from mapper.rl.policy import SHIPPED
    from mapper.training import training
    from mapper.training.curve import COLUMNS, Curve
    from simulator import Context, load_chip

    def recent(curve: Curve) -> float | None:
        factors = [row[COLUMNS.index("improvement")] for row in curve[-_RECENT_EPISODES:]]
        return geometric_mean(factors) if factors else None

    def advance(done: int, curve: Curve) -> None:
        bar.update(task, completed=done, description=f"{recent(curve) or 1:.3f}x better", refresh=True)

    chips = [load_chip(name, overrides or ()) for name in chip]
    graphs = [shared.open_graph(model, dim) for model in models]
    problems = [Context(graph, each, size, warm=warm) for graph in graphs for each in chips for size in batch or [1]]
    console = Console(stderr=True)
    bar = Progress(console=console, auto_refresh=False, transient=True, disable=not console.is_terminal)
    task = bar.add_task("planning", total=steps)
    with compile_notice(), bar:
        done, curve = training.train(
            problems,
            out,
            steps=steps,
            objective=objective,
            planned=not unplanned,
            policy=SHIPPED if policy == "shipped" else policy,
            resume=resume,
            learning_rate=learning_rate,
            seed=seed,
            progress=advance,
        )
    figures = {"steps": done, "episodes": len(curve), "improvement": recent(curve), "policy": str(out / "policy.npz")}
    gain = f", and the last ones lowered the cost {recent(curve):.3f} times" if curve else ""
    usage = f"Use it with: stmap map MODEL --chip CHIP --searcher rl --policy {figures['policy']}"
    answer(
        f"{done:,} steps in {len(curve):,} episodes{gain}; see {out / 'curve.svg'}\n{usage}", figures, as_json=as_json
    )
