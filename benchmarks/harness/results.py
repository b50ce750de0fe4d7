"""What the measuring process is asked, and what it finds."""

import re
from dataclasses import dataclass, field

PRODUCTS = "matmuls and convolutions"
FUSED = "fused and memory-bound"
ATTENTION = "attention"
ATTENTION_VARIANTS = "variants of attention"


class BenchmarkError(Exception):
    """A reason, meant for the user, why something cannot be measured."""


@dataclass(frozen=True)
class Request:
    suite: str
    only: re.Pattern[str]
    threads: int
    seconds: float
    # For each row; 0 leaves the kernels untuned.
    tuning_seconds: float = 0
    with_halide: bool = False
    # 0 leaves TVM out.
    tvm_trials: int = 0


@dataclass(frozen=True)
class Peaks:
    flops_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class Setup:
    processor: str
    versions: dict[str, str]
    blas: dict[str, str]


class Raced:
    seconds: float
    peer_seconds: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    @property
    def ratio(self) -> float:
        """Above 1 when Tilewright is faster than every peer."""
        return self.peer_seconds[self.fastest_peer] / self.seconds


@dataclass(frozen=True)
class Row(Raced):
    name: str
    kernel: str
    group: str
    flops: int
    bytes_moved: int
    element_bytes: int
    seconds: float
    peer_seconds: dict[str, float]
    compile_seconds: float
    # Where `seconds` is that of a tuned kernel: that of the untuned one, and the values that the tuner chose.
    untuned_seconds: float | None = None
    choice: dict[str, str] = field(default_factory=dict)

    @property
    def is_compute_bound(self) -> bool:
        """Whether it does more arithmetic for each byte than a core can while memory feeds it."""
        return self.flops > 4 * self.bytes_moved

    @property
    def rate(self) -> float:
        """FLOP/s if compute-bound, else bytes/s."""
        return (self.flops if self.is_compute_bound else self.bytes_moved) / self.seconds

    def share_of_peak(self, peaks: Peaks) -> float:
        if not self.is_compute_bound:
            return self.rate / peaks.bytes_per_second
        # The peak is measured in f32, and wider elements have fewer lanes.
        return self.rate / (peaks.flops_per_second * 4 / self.element_bytes)


@dataclass(frozen=True)
class Overhead:
    seconds: float
    numpy_seconds: float

    @property
    def multiple(self) -> float:
        return self.seconds / self.numpy_seconds


@dataclass(frozen=True)
class Failure:
    name: str
    reason: str


Finding = Setup | Row | Overhead | Failure


@dataclass
class Run:
    """Everything measured at one thread count."""

    threads: int
    peaks: Peaks | None
    setup: Setup | None = None
    rows: list[Row] = field(default_factory=list)
    overhead: Overhead | None = None
    failures: list[Failure] = field(default_factory=list)
