"""Tokens a second of Llama models on one, two and eight Wormholes, from the presets as they are.

Measured by Tenstorrent at batch 1 (tenstorrent/tt-metal, commit 03d3ee0, models/tt_transformers/PERF.md).
No constant is fitted to these rows. The presets' launch comes from ResNet-50, and `unfitted` is without it.
"""

import pandas as pd

from experiments.common import DATA
from mapper import optimize
from simulator import load_chip, load_graph

PRESETS = {1: "n150-like", 2: "n300-like", 8: "t3k-like"}
PRECISION = ("activation=bf16", "weight=bfp8", "kv=bfp8", "*.gate_proj=bfp4", "*.up_proj=bfp4")
EVALUATIONS = 2000
# Tokens a second after 128 tokens, and after 65,536.
MEASURED = {
    ("llama-3.2-1b", 1): (84.5, 53.0),
    ("llama-3.2-1b", 2): (100.5, 65.2),
    ("llama-3.2-1b", 8): (113.8, 73.7),
    ("llama-3.1-8b", 1): (27.8, 16.9),
    ("llama-3.1-8b", 2): (43.3, 26.1),
    ("llama-3.1-8b", 8): (62.3, 38.1),
    ("llama-3.1-70b", 8): (16.3, 11.9),
}


def tokens_per_s(model: str, chips: int, context: int, changes: dict[str, object]) -> float:
    graph, chip = load_graph(DATA / "llm" / model, decode=context), load_chip(PRESETS[chips], changes)
    return optimize(graph, chip, objective="latency", evals=EVALUATIONS, precision=PRECISION).metrics.tokens_per_s


def table() -> pd.DataFrame:
    rows = [
        {
            "table": "Wormhole, decoding (tokens/s)",
            "case": f"{model} on {PRESETS[chips]} after {context}",
            "measured": measured,
            "predicted": tokens_per_s(model, chips, context, {}),
            "unfitted": tokens_per_s(model, chips, context, {"core.launch": 0}),
            "held_out": True,
        }
        for (model, chips), speeds in MEASURED.items()
        for context, measured in zip((128, 65536), speeds, strict=True)
    ]
    return pd.DataFrame(rows)
