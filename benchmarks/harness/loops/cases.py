"""The kernels of polybench.tw: their sizes, and inputs on which they are stable."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..problem import Array, Data, placed

SOURCE = Path(__file__).resolve().parents[2] / "polybench.tw"

_PARAMETER = re.compile(r"(inout )?(\w+): (\w+)(?:\[([^\]]*)\])?")
_TYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32}

# Makes an argument from random values between 0 and 1 of the same shape.
Shaping = Callable[[Array], Array]


@dataclass(frozen=True)
class Arguments:
    # In the kernel's order. A scalar has rank 0.
    values: dict[str, Array]
    updated: list[str]
    # The sizes that no shape gives.
    sizes: dict[str, int]


@dataclass(frozen=True)
class Case:
    kernel: str
    sizes: Mapping[str, int]
    shapings: Mapping[str, Shaping] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.sizes.items())

    def arguments(self) -> Arguments:
        """What the kernel's signature asks for."""
        signature = SOURCE.read_text(encoding="utf-8").split(f"kernel {self.kernel}(")[1].split(")")[0]
        data, result = Data(), Arguments({}, [], {})
        for inout, name, element, extents in _PARAMETER.findall(signature):
            if element == "size":
                result.sizes[name] = self.sizes[name]
                continue
            shape = [self.sizes[extent] for extent in re.findall(r"\w+", extents)]
            values = data.uniform(*shape, low=0, dtype=np.float64) if shape else np.array(0.375)
            result.values[name] = placed(self.shapings.get(name, np.asarray)(values).astype(_TYPES[element]))
            if inout:
                result.updated.append(name)
        return result


def _centred(values: Array) -> Array:
    return np.asarray(2 * values - 1)


def _dominant(values: Array) -> Array:
    """Symmetric, with a diagonal that outweighs the rest of its row."""
    return np.asarray(values + values.T - 1 + len(values) * np.eye(len(values)))


def _autocorrelations(values: Array) -> Array:
    """They add up to less than a half, so that their Toeplitz matrix is dominant too."""
    return (values - 0.5) / len(values)


def _scaled_by(factor: int) -> Shaping:
    return lambda values: values * factor


CASES = [
    Case("gemm", {"M": 1200, "N": 1300, "K": 1400}),
    Case("two_mm", {"M": 800, "N": 1200, "K": 1100, "P": 900}),
    Case("syrk", {"N": 1700, "K": 900}),
    Case("syr2k", {"N": 1400, "K": 900}),
    Case("trmm", {"M": 1100, "N": 2700}),
    Case("symm", {"M": 900, "N": 1900}),
    Case("doitgen", {"R": 170, "Q": 160, "P": 180}),
    Case("covariance", {"N": 1300, "M": 1500}),
    Case("gemver", {"N": 4100}),
    Case("gesummv", {"N": 3300}),
    Case("atax", {"M": 3900, "N": 4100}),
    Case("bicg", {"M": 4100, "N": 3900}),
    Case("mvt", {"N": 4100}),
    Case("trisolv", {"N": 5500}, {"L": _dominant}),
    Case("lu", {"N": 2100}, {"A": _dominant}),
    Case("cholesky", {"N": 2100}, {"A": _dominant}),
    Case("gramschmidt", {"M": 2100, "N": 900}, {"A": _centred}),
    Case("durbin", {"N": 20000}, {"R": _autocorrelations}),
    Case("jacobi1d", {"N": 4000000, "STEPS": 60}),
    Case("jacobi2d", {"N": 2100, "STEPS": 50}),
    Case("heat3d", {"N": 170, "STEPS": 30}),
    Case("fdtd2d", {"M": 1700, "N": 1900, "STEPS": 50}),
    Case("seidel2d", {"N": 2500, "STEPS": 12}),
    Case("adi", {"N": 1500, "STEPS": 10}),
    Case("deriche", {"M": 2160, "N": 3840}),
    Case("floyd_warshall", {"N": 1300}, {"D": _scaled_by(10000)}),
    Case("nussinov", {"N": 2100}, {"Bases": _scaled_by(4), "T": np.zeros_like}),
]
