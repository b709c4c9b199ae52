"""The searchers that change one decision at a time."""

from math import exp, inf, log

from mapper.search.space import Searcher, Space

_FIRST_OPTIONS = 3
_FIRST_TEMPERATURE = 0.03  # relative to the typical uphill step


def greedy(space: Space) -> None:
    """Keeps every gain. It tries the first options of every decision, in order of weight, before the later ones."""
    order = sorted(range(len(space.options)), key=lambda decision: -space.weights[decision])
    start, stop = 0, _FIRST_OPTIONS
    while start < max(space.options):
        gained = False
        for decision in order:
            for option in range(start, min(stop, space.options[decision])):
                if space.progress >= 1:
                    return
                if space.attempt({decision: option}) < space.cost - 1e-9:
                    space.keep()
                    gained = True
        if stop < max(space.options):
            start, stop = stop, 3 * stop
        elif gained:
            start, stop = 0, _FIRST_OPTIONS
        else:
            return


def anneal(space: Space) -> None:
    """Simulated annealing, at a temperature that follows the size of the steps that it meets."""
    log_uphill = log(1e-4)  # a running mean
    seen = 1
    while (progress := space.progress) < 1:
        decision = space.draw()
        rise = space.attempt({decision: int(space.options[decision] * space.rng.random() ** 1.7)}) - space.cost
        if 1e-9 < rise < 1:
            seen = min(seen + 1, 200)
            log_uphill += (log(rise) - log_uphill) / seen
        temperature = _FIRST_TEMPERATURE * exp(log_uphill) * (1 - progress) ** 2
        if rise < inf and rise <= -temperature * log(1 - space.rng.random()):
            space.keep()


def random_search(space: Space) -> None:
    """The baseline: any option of any decision, kept if it gains."""
    while space.progress < 1:
        decision = space.rng.randrange(len(space.options))
        if space.attempt({decision: space.rng.randrange(space.options[decision])}) < space.cost:
            space.keep()


LOCAL_SEARCHERS: dict[str, Searcher] = {"greedy": greedy, "anneal": anneal, "random": random_search}
