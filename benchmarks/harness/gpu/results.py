"""What the measuring process is asked, and what it finds."""

import re
from dataclasses import dataclass, field

from ..results import Failure, Raced

COMPILE_TARGET_SECONDS = 2
COPY_TARGET_SHARE = 0.85


@dataclass(frozen=True)
class Request:
    only: re.Pattern[str]
    target: str
    rounds: int
    with_torch_compile: bool
    # For each row; 0 leaves the kernels untuned.
    tuning_seconds: float = 0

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
class Row(Raced):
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
    # Where `seconds` is that of a tuned kernel.
    untuned_seconds: float | None = None
    # Its rate over that of a large copy, for a kernel that memory limits.
    copy_share: float | None = None


Finding = Setup | Row | Failure


@dataclass
class Run:
    is_rehearsal: bool
    setup: Setup | None = None
    rows: list[Row] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
