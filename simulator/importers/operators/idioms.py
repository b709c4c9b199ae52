"""Recognises the layer and RMS norms that exporters decompose, so that each is one task instead of four."""

from simulator.graph.view import View
from simulator.importers.builder import Builder, Definition
from simulator.importers.operators.reductions import squared_view, whole_axes

# A longer norm is left as reductions that can be tiled.
LONGEST_NORM = 8192


def match_norm(builder: Builder, op: str, a: View, b: View) -> View | None:
    """`op` of `a` and `b` as a norm, if it is x / sqrt(mean(x²) + ε), where x may be centred."""
    if op == "Div":
        return _norm(builder, a, _defined_by(builder, b, "Sqrt"))
    if op == "Mul":
        return _norm(builder, a, _inverse_root(builder, b)) or _norm(builder, b, _inverse_root(builder, a))
    return None


def _defined_by(builder: Builder, view: View, op: str) -> Definition | None:
    definition = builder.definitions.get(view)
    return definition if definition and definition.op == op else None


def _inverse_root(builder: Builder, view: View) -> Definition | None:
    match builder.definitions.get(view):
        case Definition("Reciprocal", (root,)) | Definition("Div", (View(sources=(), fill=1.0), root)):
            return _defined_by(builder, root, "Sqrt")
        case Definition("Pow", (_, View(sources=(), fill=-0.5))) as definition:
            return definition
    return None


def _norm(builder: Builder, x: View, root: Definition | None) -> View | None:
    shifted = root and _defined_by(builder, root.args[0], "Add")
    if not shifted or shifted.args[1].sources or shifted.args[1].size != 1 or shifted.args[1].rank > x.rank:
        return None
    mean = _defined_by(builder, shifted.args[0], "Mean")
    if not mean or squared_view(builder, mean.args[0]) is not x or x.size > LONGEST_NORM * shifted.args[0].size:
        return None
    centre = False
    difference = _defined_by(builder, x, "Sub")
    if difference and builder.definitions.get(difference.args[1]) == Definition("Mean", difference.args[:1], mean.axes):
        x, centre = difference.args[0], True
    return whole_axes(builder, "norm", x, mean.axes, centre=centre, epsilon=shifted.args[1].fill)
