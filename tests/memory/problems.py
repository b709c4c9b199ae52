"""Seeded planning problems, each as the arrays lower, upper and size."""

import numpy as np


def scattered(seed, count, *, horizon=None, longest=None, largest=1000):
    random = np.random.default_rng(seed)
    lower = random.integers(0, horizon or count, count)
    return lower, lower + random.integers(1, (longest or count // 4) + 1, count), random.integers(1, largest + 1, count)


def packed(seed, count, *, capacity=1024, holes=0.0):
    """Buffers that are known to fit `capacity`, and fill it at all times but for a share of `holes`.

    At each time a few adjacent buffers die, and new ones divide their addresses among them.
    """
    random = np.random.default_rng(seed)
    edges, births, done, now = [0, capacity], [0], [], 0
    while len(done) + len(births) < count:
        now += 1
        start = int(random.integers(len(births)))
        stop = min(len(births), start + int(random.integers(1, 5)))
        done += [(births[i], now, edges[i + 1] - edges[i]) for i in range(start, stop)]
        room = np.arange(edges[start] + 1, edges[stop])
        cuts = sorted(random.permutation(room)[: random.integers(0, 4 if len(births) < 25 else 3)].tolist())
        edges[start + 1 : stop], births[start:stop] = cuts, [now] * (len(cuts) + 1)
    done += [(birth, now + 1, edges[i + 1] - edges[i]) for i, birth in enumerate(births)]
    return tuple(random.permutation(done)[: round(len(done) * (1 - holes))].T)


def layers(seed, count, *, room=100_000):
    """Like a core's: weights throughout, a chain of activations with skips, and scratch that nearly fills a phase."""
    random = np.random.default_rng(seed)
    buffers = [(0, count + 1, int(size)) for size in random.integers(100, room // 10, 4)]
    for phase in range(count):
        skip = phase % 3 == 0 and random.random() < 0.5
        buffers.append((phase, min(phase + (5 if skip else 2), count + 1), int(random.integers(room // 50, room // 4))))
    for phase in range(count):
        free = room - sum(size for lower, upper, size in buffers[4:][max(phase - 5, 0) : phase + 1] if upper > phase)
        shares = random.dirichlet(np.ones(random.integers(1, 4))) * random.uniform(0.8, 1)
        buffers += [(phase, phase + 1, int(share * free)) for share in shares]
    return tuple(np.array(buffers).T)
