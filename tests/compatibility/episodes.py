"""Seeded episodes of Mapping-v0, played through Gymnasium's interface only."""

import gymnasium
import numpy as np

from tests.compatibility.figures import V1

STEPS = 40
CRAMPED = V1.parent / "cramped.yaml"


def _advise(context, task):
    return [[("k", 2)], [("y", 2), ("k", 2)]]


EPISODES = {
    "convolutions": {"model": V1.parent / "tiny_rescnn.onnx", "chip": CRAMPED, "batch": 4},
    "attention": {
        "model": V1.parent / "tiny_transformer.onnx",
        "dims": {"sequence": 12},
        "chip": "wormhole-like",
        "objective": "latency",
        "limits": ["power<=1W"],
    },
    "crossbar": {"model": V1.parent / "tiny_unet.onnx", "chip": "crossbar", "batch": 2},
    "no_dram": {"model": V1.parent / "tiny_mlp.onnx", "chip": "tianjicx-like", "batch": 8, "warm": True},
    "spiking": {"model": V1 / "files" / "ring.nir", "chip": "loihi-like", "batch": 2},
    "greedy": {"model": "resnet18", "chip": "tile16", "batch": 4, "greedy": True, "advise": _advise},
    "started": {"start": V1 / "files" / "results" / "built_in", "objective": "energy"},
}


def play(name, actions=None):
    """The arrays of an episode, which takes `actions`, or else open actions at random."""
    env = gymnasium.make("envs:stmap/Mapping-v0", passes=4, **EPISODES[name])
    env.action_space.seed(0)
    observation, info = env.reset(seed=0)
    arrays = {"observations": [observation], "masks": [info["action_mask"]], "actions": [], "rewards": []}
    for step in range(STEPS):
        action = env.action_space.sample(info["action_mask"]) if actions is None else actions[step]
        observation, reward, _, _, info = env.step(action)
        for values, value in zip(arrays.values(), (observation, info["action_mask"], action, reward), strict=True):
            values.append(value)
    return {key: np.array(values) for key, values in arrays.items()}


def record_episodes(scratch):
    arrays = {f"{name}.{key}": values for name in EPISODES for key, values in play(name).items()}
    np.savez_compressed(V1 / "episodes.npz", **arrays)
