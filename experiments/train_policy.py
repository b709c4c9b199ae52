"""Trains the policy that stmap ships, on generated problems, and writes results/policy_training.csv.

python -m experiments.train_policy [--out out/shipped] [--ship]

The warm start lets the searcher run, records what each of its trials gained, fits the network to that, and goes round
again with the better policy. MaskablePPO then goes on in the environment. Each stage is scored on further generated
problems, and --ship copies the best one into the package.
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import torch

from experiments.common import RESULTS
from experiments.generated_problems import draw_problem
from experiments.rl_comparison import Formula, edp
from mapper import Flow, optimize
from mapper.passes.grouping import shake
from mapper.passes.planning import group, replan
from mapper.passes.tasks import refine
from mapper.rl.policy import SHAPES, SHIPPED, Policy, file_bytes
from mapper.rl.searcher import PolicySearcher
from mapper.rl.v0.actions import FIRST_PLACEMENT, NEXT
from mapper.rl.v0.features import STATE_FEATURES
from mapper.training.network import Network
from mapper.training.training import train
from simulator import StmapError
from simulator.files import write_files

PRACTICE = Flow(group, [(replan, 0.1), (refine, 0.7), (shake, 1.0)])
CHECK = Flow(group, [(refine, 1.0)])
CHECK_SEEDS, CHECK_EVALS = range(1_000_000, 1_000_020), 100
PRACTICE_EVALS = 400
HALF_WORTH = 2e-3  # the gain that counts as half a success
EVEN_ODDS = -3.0  # the log-odds of success at which an edit is as good as moving on


class Recorder(PolicySearcher):
    def __init__(self, policy, trials: list) -> None:
        super().__init__(policy, temperature=0.6)
        self.trials = trials

    def on_trial(self, view, action: int, gain: float) -> None:
        gain = min(max(gain, 0.0), 1.0)
        seen = view.observation[:STATE_FEATURES].copy(), view.features[action].copy()
        self.trials.append((*seen, action, np.float32(gain / (gain + HALF_WORTH))))


def practise(policy, seeds: range, trials: list) -> None:
    for seed in seeds:
        problem, searcher = draw_problem(seed), Recorder(policy, trials)
        try:
            optimize(problem.graph, problem.chip, problem.batch, flow=PRACTICE, searcher=searcher, evals=PRACTICE_EVALS)
        except StmapError as error:
            print(f"problem {seed} is left out: {error}")


def fitted(trials: list, epochs: int = 12) -> dict:
    """A fresh network, whose odds for an edit against `next` follow the edit's chance of a worthwhile gain."""
    states, features, actions, worths = (torch.tensor(np.array(column)) for column in zip(*trials, strict=True))
    network, batches = Network(), epochs * -(-len(trials) // 256)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(trials)).split(256):
            embedded = network.embed_states(states[rows])
            logits = network.scores(embedded, features[rows], actions[rows]) + EVEN_ODDS
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, worths[rows])
            # The searcher tries no action of the cursor's or on groups: `next` is held at 0, and the others low.
            others = torch.randint(FIRST_PLACEMENT, (len(rows),)) * (torch.rand(len(rows)) < 0.5)
            blank = torch.zeros_like(features[rows]).index_fill(1, torch.tensor(0), 1)
            loss += 0.02 * (network.scores(embedded, blank, others) + 5 * (others != NEXT)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return {name: network.get_parameter(name).detach().numpy() for name in SHAPES}


def score(policy, problems: list) -> float:
    """The factor by which a short search with the policy lowers the rule flow's EDP."""
    searcher = PolicySearcher(policy)
    found = (optimize(c.graph, c.chip, c.batch, flow=CHECK, searcher=searcher, evals=CHECK_EVALS) for c, _ in problems)
    return geometric_mean(rule / edp(result) for (_, rule), result in zip(problems, found, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/shipped"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--problems", type=int, default=60, help="in each round of the warm start, and for PPO")
    parser.add_argument("--ppo-steps", type=int, default=20_480)
    parser.add_argument("--ship", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    checks = [(c, edp(optimize(c.graph, c.chip, c.batch, flow="rule"))) for c in map(draw_problem, CHECK_SEEDS)]
    rows, trials, spent, count = [], [], 0.0, options.problems

    def record(stage: str, policy, problems: int, samples: int) -> None:
        figures = {"problems": problems, "samples": samples, "cpu_seconds": round(spent)}
        rows.append({"stage": stage, **figures, "gain_over_rule": round(score(policy, checks), 4)})
        print(rows[-1], flush=True)

    record("formula", policy := Formula(), 0, 0)
    for done in range(options.rounds):
        began, path = time.process_time(), options.out / f"warm{done + 1}" / "policy.npz"
        practise(policy, range(done * count, (done + 1) * count), trials)
        write_files({path: file_bytes(fitted(trials))})
        spent += time.process_time() - began
        record(path.parent.name, policy := Policy.load(path), (done + 1) * count, len(trials))
    began, seeds = time.process_time(), range(options.rounds * count, (options.rounds + 1) * count)
    problems = [draw_problem(seed) for seed in seeds]
    steps, _ = train(problems, options.out / "ppo", steps=options.ppo_steps, policy=path, learning_rate=1e-4)
    spent += time.process_time() - began
    record("ppo", Policy.load(options.out / "ppo" / "policy.npz"), seeds.stop, len(trials) + steps)
    table = pd.DataFrame(rows)
    table["shipped"] = table.index == table["gain_over_rule"][1:].idxmax()
    if options.ship:
        best = options.out / table["stage"][table["shipped"]].item() / "policy.npz"
        write_files({SHIPPED: best.read_bytes(), RESULTS / "policy_training.csv": table.to_csv(index=False)})


if __name__ == "__main__":
    main()
