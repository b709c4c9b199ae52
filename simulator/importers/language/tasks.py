"""The tasks of a transformer that reads some tokens after others that are in its cache.

The loops are y over tokens, k over output features, c over summed features, g over heads and e over experts.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import prod, sqrt
from typing import Any

from simulator.graph import (
    EXPERTS,
    ROWS,
    Clamp,
    Graph,
    Index,
    LoopKind,
    Mask,
    Operand,
    Origin,
    Output,
    PointwiseOp,
    Role,
    Source,
    Task,
    TensorInfo,
    constant,
    variable,
)
from simulator.graph.attention import AttentionShape, attention_task
from simulator.graph.pointwise import OPERATORS
from simulator.graph.view import axes, unflatten
from simulator.importers.language.config import Config
from simulator.tensor import DType

TOKEN_IDS, HEAD, LOGITS = "input_ids", "lm_head", "logits"

_TYPES = {"float16": DType.F16, "bfloat16": DType.BF16, "float64": DType.F64}
_SILU = ("Swish", {"alpha": 1.0})
_TANH_GELU = ("Gelu", {"approximate": "tanh"})
ACTIVATIONS: Mapping[str, tuple[str, dict[str, Any]]] = {
    "silu": _SILU,
    "swish": _SILU,
    "relu": ("Relu", {}),
    "gelu": ("Gelu", {"approximate": "none"}),
    "gelu_new": _TANH_GELU,
    "gelu_fast": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
}
_OPS_TO_NORMALISE = 3
_OPS_TO_ROTATE = 3  # two products and their sum
_OPS_OF_SOFTMAX = 5


def cache_names(layer: int) -> tuple[str, str]:
    """The inputs that hold a layer's earlier keys and values, each as [key head, token, element]."""
    return f"past_key_values.{layer}.key", f"past_key_values.{layer}.value"


def appended_names(layer: int) -> tuple[str, str]:
    """The outputs that are appended to those."""
    return f"new_key_values.{layer}.key", f"new_key_values.{layer}.value"


def build_graph(config: Config, positions: range, name: str, origin: Origin) -> Graph:
    """`positions` are those of the tokens that are read. The earlier ones are in the cache."""
    return _Transformer(config, positions).graph(name, origin)


def _features(task: Task, token: Index, feature: Index) -> Operand:
    """Reads a task's output as [token, feature], whichever loops its features have."""
    loops = [loop for loop in task.output_loops if loop != ROWS]
    index = unflatten(feature, [task.loops[loop] for loop in loops])
    return _read(task.name, *((token, *index) if ROWS in task.loops else index))


def _read(tensor: str, *index: Index) -> Operand:
    return Operand((Source(tensor, index),))


def _then(task: Task, op: str, *args: Operand | str | float, **attrs: Any) -> Task:
    """`task`, with one more operation in its epilogue."""
    operands, names = list(task.operands), []
    for arg in args:
        if isinstance(arg, str):
            names.append(arg)
        else:
            names.append(f"@{len(operands)}")
            operands.append(replace(arg, late=True) if isinstance(arg, Operand) else Operand((), arg, late=True))
    step = PointwiseOp(op, tuple(names), attrs)
    ops = task.ops_per_output + OPERATORS[op].ops
    return replace(task, operands=tuple(operands), epilogue=(*task.epilogue, step), ops_per_output=ops)


def _result(task: Task) -> str:
    """The argument that stands for a task's result so far."""
    return f"#{len(task.epilogue) - 1}" if task.epilogue else "$"


def _apply(task: Task, op: str, *others: Operand | float, **attrs: Any) -> Task:
    return _then(task, op, _result(task), *others, **attrs)


def _times(task: Task, op: str, operand: Operand, **attrs: Any) -> Task:
    """`task`, with its result multiplied by a function of `operand`."""
    factor = _then(task, op, operand, **attrs)
    return _then(factor, "Mul", _result(task), _result(factor))


def _task(
    name: str, op: str, loops: dict[str, int], kinds: dict[str, LoopKind], *operands: Operand, **more: Any
) -> Task:
    kept = {loop: extent for loop, extent in loops.items() if extent > 1}
    return Task(name, op, kept, {loop: kinds.get(loop, LoopKind.PARALLEL) for loop in kept}, operands, **more)


def _loop(task: Task, loop: str) -> Index:
    return variable(loop, task.loops.get(loop, 1))


def _own(task: Task, other: Task) -> Operand:
    """`other`'s output, at the point of `task`'s own."""
    return _read(other.name, *(_loop(task, loop) for loop in other.output_loops))


class _Transformer:
    def __init__(self, config: Config, positions: range) -> None:
        self.config, self.modules, self.positions = config, config.family.modules, positions
        self.tokens, self.token = len(positions), variable(ROWS, len(positions))
        self.dtype = _TYPES.get(config.dtype or "", DType.F32)
        self.tasks: list[Task] = []
        self.tensors: dict[str, TensorInfo] = {}
        self.outputs: list[Output] = []
        self.cache: set[str] = set()
        self.tables: set[str] = set()  # weights that are not parameters

    def graph(self, name: str, origin: Origin) -> Graph:
        hidden = self._add(self._embedding())
        for layer in range(self.config.num_hidden_layers):
            prefix = f"{self.modules.layers}.{layer}."
            hidden = self._mlp(prefix, self._attention_block(prefix, layer, hidden))
        head = self._add(self._head(hidden))
        logits = Output(LOGITS, head.output_shape, _read(HEAD, *axes(head.output_shape)))
        weights = (info for n, info in self.tensors.items() if info.role is Role.WEIGHT and n not in self.tables)
        return Graph(
            name,
            tuple(self.tasks),
            self.tensors,
            (logits, *self.outputs),
            origin,
            weight_elements=sum(info.elements for info in weights),
            tokens=self.tokens,
            cache=frozenset(self.cache),
        )

    def _add(self, task: Task) -> Task:
        self.tasks.append(task)
        self.tensors[task.name] = TensorInfo(task.output_shape, self.dtype, Role.ACTIVATION)
        return task

    def _weight(self, name: str, shape: tuple[int, ...], *index: Index) -> Operand:
        self.tensors[name] = TensorInfo(shape, self.dtype, Role.WEIGHT)
        return _read(name, *index)

    def _embedding(self) -> Task:
        config, name = self.config, self.modules.embedding
        size, k = config.hidden_size, variable("k", config.hidden_size)
        self.tensors[TOKEN_IDS] = TensorInfo((self.tokens,), DType.INT32, Role.INPUT)
        row = self._weight(f"{name}.weight", (config.vocab_size, size), variable("p0", config.vocab_size), k)
        task = _task(
            name, "copy", {ROWS: self.tokens, "k": size}, {}, row, _read(TOKEN_IDS, self.token), ops_per_point=1
        )
        if config.family.scaled_embedding:
            task = _apply(task, "Mul", sqrt(size))
        if self.modules.positions:
            shape, position = (config.max_position_embeddings, size), self.token + self.positions.start
            task = _apply(task, "Add", self._weight(f"{self.modules.positions}.weight", shape, position, k))
        return task

    def _head(self, hidden: Task) -> Task:
        config = self.config
        last = _features(hidden, constant(self.tokens - 1), variable("k", config.hidden_size))
        normal = self._add(self._norm(self.modules.final_norm, {"k": config.hidden_size}, last))
        weight = self.modules.embedding if config.tie_word_embeddings else HEAD
        task = self._linear(HEAD, normal, config.vocab_size, bias=False, owner=weight)
        if cap := config.final_logit_softcapping:
            task = _apply(_apply(_apply(task, "Div", cap), "Tanh"), "Mul", cap)
        return task

    def _norm(self, name: str, loops: dict[str, int], operand: Operand) -> Task:
        centred = self.config.family.centred_norms
        attrs = {"centre": centred, "epsilon": self.config.rms_norm_eps}
        ops = _OPS_TO_NORMALISE + 2 * centred
        task = _task(name, "norm", loops, {"k": LoopKind.WHOLE}, operand, attrs=attrs, ops_per_point=ops)
        task = _apply(task, "Mul", self._weight(f"{name}.weight", (loops["k"],), _loop(task, "k")))
        return self._biased(task) if centred else task

    def _normalised(self, name: str, source: Task) -> Task:
        size = self.config.hidden_size
        return self._norm(name, {ROWS: self.tokens, "k": size}, _features(source, self.token, variable("k", size)))

    def _biased(self, task: Task) -> Task:
        return _apply(task, "Add", self._weight(f"{task.name}.bias", (task.loops.get("k", 1),), _loop(task, "k")))

    def _linear(self, name: str, source: Task, size: int, bias: bool, owner: str | None = None) -> Task:
        """`owner` is the module whose weight it uses, if that is not its own."""
        tokens = source.loops.get(ROWS, 1)
        summed = prod(source.output_shape) // tokens
        k, c = variable("k", size), variable("c", summed)
        operands = _features(source, self.token, c), self._weight(f"{owner or name}.weight", (size, summed), k, c)
        loops = {ROWS: tokens, "k": size, "c": summed}
        task = _task(name, "contract", loops, {"c": LoopKind.CONTRACTED}, *operands, macs_per_point=1)
        return self._biased(task) if bias else task

    def _add_residual(self, task: Task, residual: Task, prefix: str, norm: str | None) -> Task:
        if norm:
            task = self._normalised(prefix + norm, self._add(task))
        return self._add(_apply(task, "Add", _own(task, residual)))

    def _attention_block(self, prefix: str, layer: int, hidden: Task) -> Task:
        config, modules = self.config, self.modules
        normal = self._add(self._normalised(prefix + modules.attention_norm, hidden))
        bias = config.attention_bias or config.family.biased_qkv
        heads = config.num_attention_heads, config.key_heads, config.key_heads
        queries, keys, values = (
            self._add(self._linear(prefix + module, normal, count * config.head_size, bias))
            for module, count in zip((modules.query, modules.key, modules.value), heads, strict=True)
        )
        name = prefix + modules.attention
        if modules.query_norm and modules.key_norm:
            queries = self._add(self._norm(prefix + modules.query_norm, *self._by_head(queries)))
            keys = self._add(self._norm(prefix + modules.key_norm, *self._by_head(keys)))
        if config.rotaries:
            queries = self._add(self._rotary(f"{name}.q_rotary", layer, queries))
            keys = self._add(self._rotary(f"{name}.k_rotary", layer, keys))
        attended = self._add(self._attention(name, layer, queries, keys, values))
        output = self._linear(prefix + modules.output, attended, config.hidden_size, config.attention_bias)
        return self._add_residual(output, hidden, prefix, modules.output_norm)

    def _by_head(self, source: Task) -> tuple[dict[str, int], Operand]:
        """The loops of a task that works on each head of `source`, and its operand."""
        size = self.config.head_size
        heads = prod(source.output_shape) // (self.tokens * size)
        feature = variable("g", heads) * size + variable("k", size)
        return {ROWS: self.tokens, "g": heads, "k": size}, _features(source, self.token, feature)

    def _rotary(self, name: str, layer: int, source: Task) -> Task:
        module, size = self.config.rotary_module(layer), self.config.head_size
        rotated = self.config.rotaries[module].rotated(size)
        names = f"{module}.cos", f"{module}.sin"
        self.tables.update(names)
        element = variable("k", size).clamp(0, rotated - 1)
        tables = [self._weight(table, (self.tokens, rotated), self.token, element) for table in names]
        loops, operand = self._by_head(source)
        more = {"attrs": {"rotated": rotated}, "ops_per_point": _OPS_TO_ROTATE}
        return _task(name, "rotary", loops, {"k": LoopKind.WHOLE}, operand, *tables, **more)

    def _attention(self, name: str, layer: int, queries: Task, keys: Task, values: Task) -> Task:
        config = self.config
        window = config.window(layer) or self.positions.stop
        cached = min(self.positions.start, window - 1)
        group = config.num_attention_heads // config.key_heads
        shape = AttentionShape(self.tokens, config.key_heads, group, config.head_size, cached + self.tokens)
        y, g, x, k, _ = shape.variables()
        operands = [_features(queries, y, (g * group + x) * config.head_size + k)]
        for new, past, appended in zip((keys, values), cache_names(layer), appended_names(layer), strict=True):
            operands.append(self._cached(new, past, shape))
            self._append(new, appended)
        mask = Mask(cached + 1 - min(window, shape.keys), cached)
        return attention_task(
            name, shape, tuple(operands), config.score_scale(layer), mask, config.attn_logit_softcapping
        )

    def _cached(self, new: Task, past: str, shape: AttentionShape) -> Operand:
        """Keys or values: the earlier ones from the input `past`, and the rest from the task `new`."""
        _, g, _, k, c = shape.variables()
        cached = shape.keys - self.tokens
        fresh = _features(new, (c - cached).clamp(0, self.tokens - 1), g * shape.head_size + k)
        if not cached:
            return fresh
        self.cache.add(past)
        self.tensors[past] = TensorInfo((shape.key_heads, cached, shape.head_size), self.dtype, Role.INPUT)
        earlier = Source(past, (g, c.clamp(0, cached - 1), k), (Clamp(c, 0, cached - 1),))
        return Operand((earlier, replace(fresh.sources[0], guards=(Clamp(c, cached, shape.keys - 1),))))

    def _append(self, new: Task, name: str) -> None:
        """New keys or values are results, so they are written to DRAM, and the rest of the cache is not."""
        shape = self.config.key_heads, self.tokens, self.config.head_size
        head, token, element = axes(shape)
        self.cache.add(new.name)
        self.outputs.append(Output(name, shape, _features(new, token, head * self.config.head_size + element)))

    def _mlp(self, prefix: str, hidden: Task) -> Task:
        config, modules = self.config, self.modules
        normal = self._add(self._normalised(prefix + modules.mlp_norm, hidden))
        routing = self._routing(prefix + modules.router, normal) if modules.router else None

        def widened(module: str) -> Task:
            if routing:
                return self._to_experts(prefix + module, normal)
            return self._linear(prefix + module, normal, config.mlp_size, config.mlp_bias)

        activation, attrs = ACTIVATIONS[config.hidden_act]
        up = widened(modules.up)
        if modules.gate:
            gate = widened(modules.gate)
            if routing:  # an expert that a token did not choose gives it zeros
                gate = _times(gate, "Sign", _own(gate, routing))
            up = _times(up, activation, _own(up, self._add(gate)), **attrs)
        else:
            up = _apply(up, activation, **attrs)
        if routing:
            up = _apply(up, "Mul", _own(up, routing))
            down = self._from_experts(prefix + modules.down, self._add(up))
        else:
            down = self._linear(prefix + modules.down, self._add(up), config.hidden_size, config.mlp_bias)
        return self._add_residual(down, hidden, prefix, modules.down_norm)

    def _routing(self, name: str, source: Task) -> Task:
        """Adds the router and the choice of experts: each token's weight for each, which is 0 unless it is chosen."""
        experts, chosen = self.config.num_local_experts, self.config.num_experts_per_tok
        scores = _features(
            self._add(self._linear(name, source, experts, False)), self.token, variable(EXPERTS, experts)
        )
        loops = {ROWS: self.tokens, EXPERTS: experts}
        more = {"attrs": {"chosen": chosen}, "ops_per_point": _OPS_OF_SOFTMAX + chosen}
        return self._add(_task(f"{name}.routing", "route", loops, {EXPERTS: LoopKind.WHOLE}, scores, **more))

    def _to_experts(self, name: str, source: Task) -> Task:
        config = self.config
        loops = {ROWS: self.tokens, EXPERTS: config.num_local_experts, "k": config.mlp_size, "c": config.hidden_size}
        operand = _features(source, self.token, variable("c", config.hidden_size))
        return self._expert_product(name, loops, ("c",), operand)

    def _from_experts(self, name: str, source: Task) -> Task:
        config = self.config
        loops = {ROWS: self.tokens, "k": config.hidden_size, EXPERTS: config.num_local_experts, "c": config.mlp_size}
        feature = variable(EXPERTS, config.num_local_experts) * config.mlp_size + variable("c", config.mlp_size)
        return self._expert_product(name, loops, (EXPERTS, "c"), _features(source, self.token, feature))

    def _expert_product(self, name: str, loops: dict[str, int], summed: tuple[str, ...], operand: Operand) -> Task:
        shape = {loop: loops[loop] for loop in (EXPERTS, "k", "c")}
        weight = self._weight(f"{name}.weight", tuple(shape.values()), *map(variable, shape, shape.values()))
        kinds, chosen = dict.fromkeys(summed, LoopKind.CONTRACTED), self.config.num_experts_per_tok
        return _task(name, "contract", loops, kinds, operand, weight, macs_per_point=1, chosen_experts=chosen)
