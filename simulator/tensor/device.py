"""The places where a memory can be."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Device:
    kind: Literal["host", "dram", "core"]
    index: int = 0

    @classmethod
    def core(cls, index: int) -> "Device":
        return cls("core", index)

    def __str__(self) -> str:
        return f"core {self.index}" if self.kind == "core" else self.kind


HOST = Device("host")
DRAM = Device("dram")
