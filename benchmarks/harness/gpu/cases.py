"""The rows: first those with the project's targets, then other types and spellings."""

from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).resolve().parents[2]
_VARIANTS = ("matmul_nt", "matmul_tn", "matmul_int8")
_TINY_EXTENT = 16


@dataclass(frozen=True)
class Case:
    # Also the name of its function in `problems`, which takes the extents.
    kernel: str
    type: str
    extents: tuple[int, ...]
    target_ratio: float | None = None
    tile: str | None = None

    @property
    def name(self) -> str:
        shape = "x".join(map(str, self.extents))
        if self.kernel == "conv2d":
            batch, image, channels, filters, side, stride = self.extents
            shape = f"{batch}x{image}x{image}x{channels} to {filters}, {side}x{side}/{stride}"
        if self.kernel == "attention":
            *extents, causal = self.extents
            shape = "x".join(map(str, extents)) + " causal" * causal
        return f"{self.kernel} {self.type} {shape} {self.tile or ''}".strip()

    @property
    def source(self) -> Path:
        return _FOLDER / ("variants.tw" if self.kernel in _VARIANTS else "workloads.tw")

    @property
    def tiny_extents(self) -> tuple[int, ...]:
        """Small enough to simulate, and aligned as the true ones are."""
        return tuple(extent if extent < _TINY_EXTENT else _TINY_EXTENT + extent % 8 for extent in self.extents)


_LARGE_PRODUCT = 1.0
_CONVOLUTION = 0.95
_MEMORY_BOUND = 0.95
_ATTENTION = 0.9
_CUBE = (4096, 4096, 4096)
_RAGGED = (4093, 4099, 4091)
# Batch, heads, positions and features.
_SEQUENCES = ((16, 32, 1024, 64), (4, 16, 4096, 128), (1, 16, 16384, 128), (8, 12, 1021, 64))

CASES = [
    Case("matmul", "f16", (1024, 1024, 1024)),
    Case("matmul", "f16", _CUBE, _LARGE_PRODUCT),
    Case("matmul", "f16", (8192, 8192, 8192), _LARGE_PRODUCT),
    Case("matmul", "f16", (4096, 11008, 4096), _LARGE_PRODUCT),
    Case("matmul", "f16", (16, 4096, 4096), _MEMORY_BOUND),
    Case("matmul", "f16", _RAGGED, _LARGE_PRODUCT),
    Case("matmul", "f32", (1024, 1024, 1024)),
    Case("matmul", "f32", _CUBE, _LARGE_PRODUCT),
    Case("dense_gelu", "f16", (8192, 3072, 768), 1.4),
    Case("conv2d", "f16", (32, 56, 64, 64, 3, 1), _CONVOLUTION),
    Case("conv2d", "f16", (32, 14, 256, 256, 3, 1), _CONVOLUTION),
    Case("conv2d", "f16", (32, 224, 3, 64, 7, 2), _CONVOLUTION),
    Case("softmax", "f16", (16384, 4096), 1.4),
    Case("add_layernorm", "f16", (16384, 4096), _MEMORY_BOUND),
    Case("transpose", "f32", (8192, 8192), _MEMORY_BOUND),
    Case("scatter_add", "f32", (100_000, 64, 1_000_000), _MEMORY_BOUND),
    *(Case("attention", "f16", (*shape, causal), _ATTENTION) for shape in _SEQUENCES for causal in (0, 1)),
    Case("attention", "bf16", (4, 16, 4096, 128, 1), _ATTENTION),
    Case("matmul", "bf16", _CUBE),
    Case("matmul", "tf32", _CUBE),
    Case("matmul_int8", "i8", _CUBE),
    Case("matmul_nt", "f16", _CUBE),
    Case("matmul_tn", "f16", _CUBE),
    Case("batch_matmul", "f16", (64, 512, 512, 64)),
    Case("batch_matmul", "f16", (96, 197, 64, 197)),
    Case("matmul", "f32", _RAGGED),
    Case("matmul", "f16", _CUBE, tile="instruction=16x8x16"),
    Case("matmul", "f16", _CUBE, tile="instruction=16x8x8"),
    Case("softmax", "f32", (16381, 1021)),
    Case("transpose", "f16", (8191, 8193)),
]
