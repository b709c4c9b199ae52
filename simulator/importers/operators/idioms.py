"""Recognises the layer and RMS norms that exporters spell out, so that each is one task instead of four."""

from simulator.graph.view import View
from simulator.importers.builder import Builder, Recipe
from simulator.importers.operators.reductions import across, squared_view

# A longer norm is left as reductions that can be tiled.
LONGEST_NORM = 8192


def spelt_out_norm(builder: Builder, op: str, a: View, b: View) -> View | None:
    """`op` of `a` and `b` as a norm, if it is x / sqrt(mean(x²) + ε), where x may be centred."""
    if op == "Div":
        return _norm(builder, a, _made(builder, b, "Sqrt"))
    if op == "Mul":
        return _norm(builder, a, _inverse_root(builder, b)) or _norm(builder, b, _inverse_root(builder, a))
    return None


def _made(builder: Builder, view: View, op: str) -> Recipe | None:
    recipe = builder.recipes.get(view)
    return recipe if recipe and recipe.op == op else None


def _inverse_root(builder: Builder, view: View) -> Recipe | None:
    match builder.recipes.get(view):
        case Recipe("Reciprocal", (root,)) | Recipe("Div", (View(sources=(), fill=1.0), root)):
            return _made(builder, root, "Sqrt")
        case Recipe("Pow", (_, View(sources=(), fill=-0.5))) as recipe:
            return recipe
    return None


def _norm(builder: Builder, x: View, root: Recipe | None) -> View | None:
    shifted = root and _made(builder, root.args[0], "Add")
    if not shifted or shifted.args[1].sources or shifted.args[1].size != 1 or shifted.args[1].rank > x.rank:
        return None
    mean = _made(builder, shifted.args[0], "Mean")
    if not mean or squared_view(builder, mean.args[0]) is not x or x.size > LONGEST_NORM * shifted.args[0].size:
        return None
    centre = False
    if (difference := _made(builder, x, "Sub")) and builder.recipes.get(difference.args[1]) == Recipe(
        "Mean", difference.args[:1], mean.axes
    ):
        x, centre = difference.args[0], True
    return across(builder, "norm", x, mean.axes, centre=centre, epsilon=shifted.args[1].fill)
