"""How full a chip without DRAM can be: `python -m experiments.packing`. Writes results/packing.csv and chips.csv."""

from itertools import count

import pandas as pd

from experiments.common import model, publish, replayed_cycles
from mapper import Result, optimize
from simulator import load_chip
from simulator.chip import Chip, chip_from_data
from simulator.errors import InfeasibleError

CASES = [("resnet50_v1", "tianjicx-like"), ("googlenet", "tianjicx-like"), ("vgg19", "tile64")]
CASES += [("bert_base", "tile64"), ("smollm2_135m_decode", "tile64"), ("lstm_2layer", "tile16")]
# No figures were found for TianjicX's links between chips, so these are assumed.
BETWEEN_CHIPS = {"name": "chip", "topology": "mesh", "bandwidth": "2 B/cycle", "latency": 20, "energy": "20 pJ/B"}


def mapped(name: str, chip: Chip, **options: object) -> Result | None:
    try:
        found = optimize(model(name), chip, **options)
    except InfeasibleError:
        return None
    return found if found.metrics.legal else None


def fullest(name: str, preset: str) -> dict[str, object]:
    """Shrinks the SRAM until the rules no longer fit the weights."""
    cores, fitted = load_chip(preset).cores, 0
    for percent in range(60, 100, 5):
        sram = model(name).weight_elements * 100 // (percent * cores)
        if not mapped(name, load_chip(preset, {"dram.capacity": 0, "core.sram": sram}), flow="rule"):
            break
        fitted = percent
    return {"model": name, "cores_of": preset, "weights_percent_of_sram": fitted}


def fewest_chips(name: str) -> dict[str, object]:
    one = load_chip("tianjicx-like").to_data()
    for chips in count(1):
        levels = [*one["levels"], BETWEEN_CHIPS | {"grid": [1, chips], "multicast": True}]
        machine = chip_from_data(one | {"levels": levels}, "the machine")
        if found := mapped(name, machine, evals=3000):
            share = model(name).weight_elements / (machine.cores * machine.core.sram)
            cycles = {"latency_cycles": found.metrics.latency_cycles, "replayed_cycles": replayed_cycles(found.context)}
            return {"model": name, "chips": chips, "weights_share_of_sram": share, **cycles}
    raise AssertionError


def main() -> None:
    publish("packing", pd.DataFrame(fullest(*case) for case in CASES))
    publish("chips", pd.DataFrame([fewest_chips("resnet50_v1")]))


if __name__ == "__main__":
    main()
