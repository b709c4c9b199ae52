"""Language models on a made-up server: how close their mappings come to the bound, and a question of design.

The question: how many chips does Llama 70B need to decode quickly, and how fast must the links between them be?
"""

from itertools import product
from time import process_time

import pandas as pd
from matplotlib.figure import Figure

from experiments.common import DATA, RESULTS, publish, replayed_cycles
from mapper import optimize
from simulator import load_chip, load_graph
from simulator.context import cost_model
from simulator.cost.parallelism import parallelism

GRIDS = ((2, 1), (2, 2), (4, 2), (4, 4))
LINKS_GB_PER_S = (0.001, 0.01, 0.1, 1, 4)  # of each of the eight links between two chips
EVALUATIONS = 1000
SECONDS = 10
LONGEST_REPLAYED = 4096  # tokens of a prompt
CASES = (
    ("llama-3.1-8b", {"decode": 4096}, 1, (1, 1)),
    ("llama-3.1-8b", {"decode": 4096}, 32, (1, 1)),
    ("mixtral-8x7b", {"decode": 4096}, 1, (1, 1)),
    ("llama-3.1-8b", {"decode": 4096}, 1, (4, 2)),
    ("llama-3.1-70b", {"decode": 4096}, 1, (4, 2)),
    ("llama-3.1-8b", {"prefill": 32768}, 1, (1, 1)),
    ("mixtral-8x7b", {"prefill": 2048}, 1, (1, 1)),
    ("llama-3.1-8b", {"prefill": 2048}, 1, (1, 1)),
    ("llama-3.1-8b", {"prefill": 2048}, 1, (4, 2)),
)


def bounds() -> pd.DataFrame:
    rows = []
    for name, run, batch, grid in CASES:
        graph, chip = load_graph(DATA / "llm" / name, **run), load_chip(DATA / "serving.yaml", {"levels.1.grid": grid})
        context = optimize(graph, chip, batch=batch, objective="latency", seconds=SECONDS).context
        metrics, start = context.evaluate(), process_time()
        replayed = replayed_cycles(context) if run.get("prefill", 0) <= LONGEST_REPLAYED else None
        rows.append(
            {
                "model": name,
                **run,
                "batch": batch,
                "chips": len(chip.drams),
                "tokens_per_s": metrics.tokens_per_s,
                "times_bound": metrics.latency_cycles / metrics.latency_bound_cycles,
                "static_over_replay": replayed and metrics.latency_cycles / replayed,
                "replay_seconds": replayed and process_time() - start,
            }
        )
    return pd.DataFrame(rows)


def chips_and_links() -> pd.DataFrame:
    graph, rows = load_graph(DATA / "llm" / "llama-3.1-70b", decode=4096), []
    for grid, link in product(GRIDS, LINKS_GB_PER_S):
        chip = load_chip(DATA / "serving.yaml", {"levels.1.grid": grid, "levels.1.bandwidth": f"{link} GB/s"})
        context = optimize(graph, chip, objective="latency", evals=EVALUATIONS).context
        metrics, kinds = context.evaluate(), parallelism(cost_model(context).evaluate(context.mapping))
        rows.append(
            {
                "chips": len(chip.drams),
                "link_gb_per_s": link,
                "tokens_per_s": metrics.tokens_per_s,
                "of_bound": metrics.latency_bound_cycles / metrics.latency_cycles,
                "parallelism": " ".join(kinds),
            }
        )
    return pd.DataFrame(rows)


def main() -> None:
    publish("serving_bounds", bounds())
    publish("serving", found := chips_and_links())
    axes = Figure(figsize=(6, 4), layout="constrained").subplots()
    speeds = found.pivot_table(index="link_gb_per_s", columns="chips", values="tokens_per_s")
    speeds.plot(ax=axes, marker="o", logx=True, xlabel="GB/s of a link between chips", ylabel="tokens a second")
    axes.set_title("Llama 70B, decoding after 4,096 tokens")
    axes.figure.savefig(RESULTS / "serving.png", dpi=110)


if __name__ == "__main__":
    main()
