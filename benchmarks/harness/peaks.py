"""The machine's FMA and memory-bandwidth peaks, from peak.c."""

import functools
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

from .results import BenchmarkError, Peaks

SOURCE = Path(__file__).resolve().parents[1] / "peak.c"
# A shared host can take a core away for seconds on end.
ATTEMPTS = 3


def higher_of(a: Peaks, b: Peaks) -> Peaks:
    return Peaks(max(a.flops_per_second, b.flops_per_second), max(a.bytes_per_second, b.bytes_per_second))


def measure_peaks(threads: int) -> Peaks:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    flags = ["-O3", native, "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "peak"
        try:
            subprocess.run([*compiler, *flags, SOURCE, "-o", program], check=True)
            printed = [subprocess.check_output([program, str(threads)], text=True) for _ in range(ATTEMPTS)]
        except (OSError, subprocess.CalledProcessError) as error:
            raise BenchmarkError(
                f"cannot measure the peaks ({error}); set CC to a C compiler, or pass --no-peaks"
            ) from error
    return functools.reduce(higher_of, (Peaks(*map(float, line.split())) for line in printed))
