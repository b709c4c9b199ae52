"""How many chips does Llama 70B need, and how fast must the links between them be?

Maps one decoding step after 4,096 tokens for each number of chips and bandwidth of a link, and plots tokens a second.
"""

from itertools import product

import pandas as pd
from matplotlib.figure import Figure

from experiments.common import DATA, RESULTS, publish
from mapper import optimize
from simulator import load_chip, load_graph
from simulator.context import cost_model
from simulator.cost.parallelism import parallelism

GRIDS = ((2, 1), (2, 2), (4, 2), (4, 4))
LINKS_GB_PER_S = (0.001, 0.01, 0.1, 1, 4)  # of each of the eight links between two chips
EVALUATIONS = 1000


def table() -> pd.DataFrame:
    graph, rows = load_graph(DATA / "llm" / "llama-3.1-70b", decode=4096), []
    for grid, link in product(GRIDS, LINKS_GB_PER_S):
        chip = load_chip(DATA / "serving.yaml", {"levels.1.grid": grid, "levels.1.bandwidth": f"{link} GB/s"})
        context = optimize(graph, chip, objective="latency", evals=EVALUATIONS).context
        metrics, kinds = context.evaluate(), parallelism(cost_model(context).evaluate(context.mapping))
        rows.append(
            {
                "chips": len(chip.drams),
                "link_gb_per_s": link,
                "tokens_per_s": 1 / metrics.latency_s,
                "of_bound": metrics.latency_bound_cycles / metrics.latency_cycles,
                "parallelism": " ".join(kinds),
            }
        )
    return pd.DataFrame(rows)


def main() -> None:
    publish("serving", found := table())
    axes = Figure(figsize=(6, 4), layout="constrained").subplots()
    speeds = found.pivot_table(index="link_gb_per_s", columns="chips", values="tokens_per_s")
    speeds.plot(ax=axes, marker="o", logx=True, xlabel="GB/s of a link between chips", ylabel="tokens a second")
    axes.set_title("Llama 70B, decoding after 4,096 tokens")
    axes.figure.savefig(RESULTS / "serving.png", dpi=110)


if __name__ == "__main__":
    main()
