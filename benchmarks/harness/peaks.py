"""The machine's FMA and memory-bandwidth peaks, from peak.c."""

import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

from .results import BenchmarkError, Peaks

SOURCE = Path(__file__).resolve().parents[1] / "peak.c"


def measure_peaks(threads: int) -> Peaks:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    flags = ["-O3", native, "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "peak"
        try:
            subprocess.run([*compiler, *flags, SOURCE, "-o", program], check=True)
            printed = subprocess.check_output([program, str(threads)], text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise BenchmarkError(
                f"cannot measure the peaks ({error}); set CC to a C compiler, or pass --no-peaks"
            ) from error
    return Peaks(*map(float, printed.split()))
