"""A learning curve, as a table and as a plot."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 620, 20, 310
_MOST_DOTS = 2000
_RECENT_EPISODES = 20


class Episode(NamedTuple):
    steps: float  # of the whole training, by the end of this episode
    cpu_seconds: float
    problem: float
    evaluations: float
    improvement: float  # the factor by which the penalised objective fell
    reward: float


Curve = Sequence[Episode]


def recent_improvement(curve: Curve) -> float | None:
    return geometric_mean(episode.improvement for episode in curve[-_RECENT_EPISODES:]) if curve else None


def curve_csv(curve: Curve) -> str:
    rows = (",".join(f"{value:.0f}" if value % 1 == 0 else f"{value:.6g}" for value in row) for row in curve)
    return "\n".join([",".join(Episode._fields), *rows]) + "\n"


def curve_svg(curve: Curve) -> str:
    """Each episode's reward, and their running mean."""
    marks = ['<text x="345" y="165" text-anchor="middle">No episode has ended yet</text>']
    if curve:
        steps, rewards = np.array([(episode.steps, episode.reward) for episode in curve]).T
        window = np.ones(max(len(rewards) // 10, 1))
        means = (np.convolve(rewards, window) / np.convolve(np.ones(len(rewards)), window))[: len(rewards)]
        low, high = rewards.min(), rewards.max() + 1e-6
        every = slice(None, None, len(rewards) // _MOST_DOTS + 1)
        xs = _LEFT + (_RIGHT - _LEFT) * steps[every] / steps.max()
        dots, line = (_BOTTOM - (_BOTTOM - _TOP) * (values[every] - low) / (high - low) for values in (rewards, means))
        marks = [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="#9db7dd"/>' for x, y in zip(xs, dots, strict=True)]
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, line, strict=True))
        marks.append(f'<polyline points="{points}" fill="none" stroke="#285aaa" stroke-width="2"/>')
        for share in np.linspace(0, 1, 5):
            x, y = _LEFT + share * (_RIGHT - _LEFT), _BOTTOM - share * (_BOTTOM - _TOP)
            marks.append(f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">{share * steps.max():,.0f}</text>')
            marks.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{low + share * (high - low):.3g}</text>')
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 360" font-family="sans-serif" font-size="12">',
            '<rect width="660" height="360" fill="white"/>',
            f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="black"/>',
            '<text x="345" y="350" text-anchor="middle">steps</text>',
            '<text transform="translate(16 165) rotate(-90)" text-anchor="middle">reward of an episode</text>',
            *marks,
            "</svg>\n",
        ]
    )
