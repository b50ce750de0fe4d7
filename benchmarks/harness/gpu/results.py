"""What the measuring process is asked, and what it finds."""

import re
from dataclasses import dataclass, field

from ..results import Failure

COMPILE_TARGET_SECONDS = 2


@dataclass(frozen=True)
class Request:
    only: re.Pattern[str]
    target: str
    rounds: int
    with_torch_compile: bool

    @property
    def is_rehearsal(self) -> bool:
        """Without a GPU the rows run on tiny shapes in the host's memory, and their times mean nothing."""
        return not self.target.startswith("cuda") or self.target.endswith("+sim")


@dataclass(frozen=True)
class Setup:
    device: str
    versions: dict[str, str]
    names: list[str]


@dataclass(frozen=True)
class Row:
    name: str
    # None for a kernel that memory limits.
    flops: int | None
    bytes_moved: int
    seconds: float
    peer_seconds: dict[str, float]
    # Why each peer that was not timed was left out.
    absent_peers: dict[str, str]
    compile_seconds: float
    target_ratio: float | None
    onlooker_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    @property
    def ratio(self) -> float:
        """Above 1 when Tilewright is faster than every peer."""
        return self.peer_seconds[self.fastest_peer] / self.seconds


Finding = Setup | Row | Failure


@dataclass
class Run:
    is_rehearsal: bool
    setup: Setup | None = None
    rows: list[Row] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
