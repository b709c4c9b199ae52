"""The unsplit network, which `verify` trusts, against the same one in an independent simulator."""

import nir
import numpy as np
import pytest

from tests.spiking.networks import save, simulated, sink, source

torch = pytest.importorskip("torch")
snn = pytest.importorskip("snntorch")

DT, TIMESTEPS = 1e-3, 60
# Fractions of a power of two, which snnTorch's float32 holds exactly.
BETA, ALPHA, THRESHOLD = 0.875, 0.75, 0.5


def weights(layer):
    return layer.weight.detach().numpy(), layer.bias.detach().numpy()


def full(shape, *values):
    return [np.full(shape, float(value)) for value in values]


def test_a_convolutional_and_recurrent_network_fires_alike(tmp_path):
    torch.manual_seed(0)
    convolution = torch.nn.Conv2d(2, 4, 3, stride=2, padding=2, dilation=2, groups=2).double()
    hidden, back, last = (torch.nn.Linear(*sizes).double() for sizes in ((16, 12), (12, 12), (12, 5)))
    # NIR resets a neuron in the timestep in which it fires.
    settings = {"threshold": THRESHOLD, "reset_mechanism": "zero", "reset_delay": False}
    leaky, integrating = snn.Leaky(BETA, **settings), snn.Leaky(1.0, **settings)
    synaptic = snn.Synaptic(ALPHA, BETA, **settings)

    # v ← βv + I is a forward Euler step with τ = dt / (1 − β) and R = τ / dt.
    tau_mem, tau_syn = DT / (1 - BETA), DT / (1 - ALPHA)
    kernel, bias = weights(convolution)
    nodes = {
        "in": source(2, 8, 8),
        "convolution": nir.Conv2d((8, 8), kernel, 2, 2, 2, 2, bias),
        "leaky": nir.LIF(*full((4, 4, 4), tau_mem, tau_mem / DT, 0, THRESHOLD)),
        "pool": nir.AvgPool2d(np.array([2, 2]), np.array([2, 2]), np.array([0, 0])),
        "flat": nir.Flatten({"input": np.array([4, 2, 2])}, 0),
        "hidden": nir.Affine(*weights(hidden)),
        "synaptic": nir.CubaLIF(*full(12, tau_syn, tau_mem, tau_mem / DT, 0, THRESHOLD, 0, tau_syn / DT)),
        "last": nir.Affine(*weights(last)),
        "integrating": nir.IF(*full(5, 1 / DT, THRESHOLD)),
        "out": sink(5),
    }
    edges = [*zip(nodes, list(nodes)[1:], strict=False), ("synaptic", "back"), ("back", "synaptic")]
    path = save(tmp_path, nodes | {"back": nir.Affine(*weights(back))}, edges)

    trains = np.random.default_rng(0).random((TIMESTEPS, 2, 8, 8)) < 0.4
    expected, second = {"leaky": [], "synaptic": [], "out": []}, torch.zeros(1, 12)
    with torch.no_grad():
        for spikes in torch.tensor(trains[:, None]).double():
            first, _ = leaky(convolution(spikes))
            pooled = torch.nn.functional.avg_pool2d(first.double(), 2).flatten(1)
            second, _, _ = synaptic(hidden(pooled) + back(second.double()))
            third, _ = integrating(last(second.double()))
            for train, fired in zip(expected.values(), (first, second, third), strict=True):
                train.append(fired[0].numpy())
    for node, train in expected.items():
        assert 0.02 < np.mean(train) < 0.9
        assert np.array_equal(simulated(path, trains, node, dt=DT), train)
