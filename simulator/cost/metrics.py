"""The figures of a mapping."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Protocol

from simulator.cost.bounds import Bounds
from simulator.cost.legality import Violation


class Details(Protocol):
    """The figures that take too long to work out on every edit."""

    def violations(self) -> list[Violation]: ...

    def fault_tolerance(self) -> float: ...

    def bounds(self) -> Bounds: ...


@dataclass(frozen=True)
class Metrics:
    """For the whole batch. Reading `legal` or `violations` plans every buffer's address; the rest costs nothing."""

    macs: int
    latency_cycles: int
    throughput_per_s: float
    energy_pj: float
    power_w: float
    dram_bytes: int
    noc_byte_hops: int
    peak_memory_bytes: int
    overflow_bytes: int  # live bytes beyond capacity, summed over the cores; a legal mapping has none
    compute_utilization: float
    memory_utilization: float
    load_balance: float
    locality: float
    cores_used: int
    _details: Details = field(repr=False, compare=False)

    @cached_property
    def violations(self) -> list[Violation]:
        return self._details.violations()

    @property
    def legal(self) -> bool:
        return not self.overflow_bytes and not self.violations

    @cached_property
    def fault_tolerance(self) -> float:
        return self._details.fault_tolerance()

    @property
    def latency_bound_cycles(self) -> int:
        return self._details.bounds().latency_cycles

    @property
    def energy_bound_pj(self) -> float:
        return self._details.bounds().energy_pj

    def to_dict(self) -> dict[str, Any]:
        """All figures, ready for JSON; a violation becomes its message."""
        names = [f.name for f in fields(self) if f.repr] + [
            "fault_tolerance",
            "latency_bound_cycles",
            "energy_bound_pj",
        ]
        verdict = {"legal": self.legal, "violations": [str(violation) for violation in self.violations]}
        return verdict | {name: getattr(self, name) for name in names}
