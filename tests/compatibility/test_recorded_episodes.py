"""Saved policies read Mapping-v0's observations, so these stay as version 1 gave them. See record.py."""

import numpy as np
import pytest

from tests.compatibility.episodes import EPISODES, play
from tests.compatibility.figures import V1


@pytest.mark.parametrize("name", EPISODES)
def test_an_episode_has_its_recorded_observations_masks_and_rewards(name):
    with np.load(V1 / "episodes.npz") as recorded:
        found = play(name, recorded[f"{name}.actions"])
        np.testing.assert_array_equal(found["masks"], recorded[f"{name}.masks"])
        np.testing.assert_allclose(found["observations"], recorded[f"{name}.observations"], rtol=0, atol=1e-5)
        np.testing.assert_allclose(found["rewards"], recorded[f"{name}.rewards"], rtol=0, atol=1e-9)
