"""What each action does, and what the masks and estimates promise."""

import numpy as np
import pytest

from envs import ACTIONS, MappingEnv
from mapper.rl.v0.features import STATE_FEATURES
from simulator import Context, StmapError, load_chip, load_graph
from simulator.schedule.nodes import Order

TWO = {"model": "tests/data/two_conv.onnx", "chip": "tile16", "batch": 4}
CNN = TWO | {"model": "tests/data/tiny_rescnn.onnx"}


def play(names, **arguments):
    env = MappingEnv(**TWO | arguments)
    env.reset(seed=0)
    for name in names.split(", "):
        *_, info = env.step(ACTIONS.index(name))
        assert not info["refused"]
    return env


@pytest.mark.parametrize(
    "names, task, field, value",
    [
        ("split y, split k, split y", "a", "split", (("y", 4), ("k", 2))),
        ("split y, split k, join y", "a", "split", (("k", 2),)),
        ("split y, one more y", "a", "split", (("y", 3),)),
        ("split y, split y, split k, shift y to n", "a", "split", (("y", 2), ("n", 2), ("k", 2))),
        ("split y, split y, split k, swap c and y", "a", "split", (("c", 4), ("k", 2))),
        ("split y, split y, split k, k first", "a", "split", (("k", 2), ("y", 4))),
        ("split y, split k, skip, follow producer", "b", "split", (("y", 2), ("k", 2))),
        ("next, split x", "b", "split", (("x", 2),)),
        ("split y, scattered cores", "a", "cores", (0, 8)),
        ("tile k, tile y, tile k", "a", "tiles", (("k", 4), ("y", 2))),
        ("tile k, untile", "a", "tiles", ()),
        ("hold", "a", "weights", "hold"),
        ("keep", "a", "keep", {"b"}),
        ("fuse, spill", "a", "keep", set()),
        ("replicate, replicate, unreplicate", "a", "copies", 2),
        ("split y, split k, undo", "a", "split", (("y", 2),)),
    ],
)
def test_actions_on_tasks(names, task, field, value):
    assert getattr(play(names).context.mapping.leaf(task), field) == value


def test_actions_on_groups():
    (group,) = play("pipeline, more steps, more bands, replicate").context.mapping.root.children
    assert (group.order, group.steps, group.bands, group.copies) == (Order.PIPELINE, 2, 2, 2)
    assert len(play("fuse, ungroup").context.mapping.root.children) == 2


def test_a_masked_action_changes_nothing_and_says_why():
    env, rng = MappingEnv(**CNN, passes=99), np.random.default_rng(0)
    for _ in range(25):
        seen, *_ = env.step(rng.choice(np.flatnonzero(env.action_masks())))
        mapping, selection = env.context.mapping, env.selection
        for action in np.flatnonzero(~env.action_masks()):
            after, reward, _, _, info = env.step(action)
            assert info["refused"].startswith(f"{ACTIONS[action]}: ") and reward == 0
            assert np.array_equal(after, seen) and (env.context.mapping, env.selection) == (mapping, selection)
    with pytest.raises(StmapError, match="there is no action"):
        env.step(len(ACTIONS))


def test_tasks_that_are_locked_or_out_of_scope_stay_as_they_are():
    start = Context(load_graph(CNN["model"]), load_chip("tile16"), 4)
    names = [task.name for task in start.graph.tasks]
    start.fuse(*names[1:5], name="middle")
    start.lock(names[2])
    env, rng, changed = MappingEnv(start=start, scope="middle", passes=999), np.random.default_rng(0), set()
    for _ in range(400):
        env.step(rng.choice(np.flatnonzero(env.action_masks())))
        changed |= {name for name in names if env.context.mapping.leaf(name) != start.mapping.leaf(name)}
    assert changed == {names[1], names[3], names[4]}


def test_a_greedy_episode_takes_back_a_loss_and_does_not_offer_it_again():
    env = play("keep", greedy=True)
    kept, spill = env.context.mapping, ACTIONS.index("spill")
    _, reward, _, _, info = env.step(spill)
    assert (reward, info["evaluations"], env.context.mapping) == (0, 2, kept)
    assert not env.action_masks()[spill] and "tried" in env.step(spill)[4]["refused"]


def test_the_best_mapping_outlasts_a_loss():
    env = play("keep, spill")
    assert env.best.mapping.leaf("a").keep and not env.context.mapping.leaf("a").keep


def test_repair_and_advice_are_used():
    env = play("advice 2", advise=lambda _, task: [[("k", 8)], [("x", 2), ("n", 4)]], repair=lambda c: c.tile("b", k=2))
    assert env.context.mapping.leaf("a").split == (("x", 2), ("n", 4)) and env.context.mapping.leaf("b").tiles


def test_repeated_layers_are_selected_together():
    env = play("skip, skip, next", model="resnet18")
    assert env.selection == ("layer1.0.conv1", "layer1.1.conv1")


def test_the_estimated_change_in_traffic_follows_the_real_one():
    start = Context(load_graph("resnet18"), load_chip("tile16"), 4)
    start.split("layer*", y=2, k=4)
    start.fuse("layer*")
    env, pairs = MappingEnv(start=start, scope="layer[23]*", passes=99), []
    for _ in range(6):
        seen, *_, before = env.step(ACTIONS.index("skip"))
        for action, estimate in enumerate(seen[STATE_FEATURES:].reshape(len(ACTIONS), -1)[:, 8]):
            if estimate:
                pairs.append((estimate, env.step(action)[4]["noc_byte_hops"] - before["noc_byte_hops"]))
                env.step(ACTIONS.index("undo"))
    ranks = np.array(pairs).argsort(axis=0).argsort(axis=0)
    assert len(pairs) > 100 and np.corrcoef(ranks.T)[0, 1] > 0.8
