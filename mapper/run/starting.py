"""Takes an earlier mapping as the starting point for another problem."""

from collections.abc import Callable
from pathlib import Path

from simulator import Context, StmapError
from simulator.context import cost_model, with_mapping
from simulator.msl import run_script
from simulator.schedule.rebinding import rebound
from simulator.schedule.rules import check_mapping


def read_start(context: Context, start: Path, echo: Callable[[str], None]) -> Context:
    """The saved result at `start`; or else `context`, once the script at `start` has run on it."""
    if start.is_dir() or start.suffix.lower() == ".json":
        return Context.load(start)
    run_script(context, start, echo=echo)
    return context


def started_from(context: Context, start: Context) -> Context:
    """`context`, at the mapping of `start`."""
    if not same_graph(context, start):
        raise StmapError("--start holds a mapping of another model, or other --dim values; give one of this model")
    try:
        check_mapping(cost_model(context).problem, mapping := rebound(start.mapping, start.chip, context.chip))
    except StmapError as error:
        where = f"batch {context.batch} on {context.chip.name}"
        remedy = ", or" if ";" in str(error) else ";"
        raise StmapError(f"--start does not suit {where}: {error}{remedy} drop --start") from None
    return with_mapping(context, mapping)


def same_graph(first: Context, second: Context) -> bool:
    mine, theirs = ([(task.name, task.loops) for task in context.graph.tasks] for context in (first, second))
    return mine == theirs and first.graph.tensors == second.graph.tensors
