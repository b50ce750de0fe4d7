"""Loop nests that each take a path of their own through the GPU's recipes. Their results are exact in any order."""

import re
from dataclasses import dataclass

import numpy as np

TYPES = {"f16": np.float16, "f32": np.float32, "i32": np.int32}


@dataclass(frozen=True)
class GpuNest:
    parameters: str
    body: str
    # A pattern for its schedule on a GPU with two multiprocessors.
    steps: str

    @property
    def source(self):
        return f"kernel nest({self.parameters}) {{\n{self.body}\n}}\n"

    def arguments(self):
        numbers = np.random.default_rng(0)
        return [
            numbers.integers(-3, 4, [int(extent) for extent in shape.split(",")]).astype(TYPES[element])
            for element, shape in re.findall(r"(\w+)\[([^\]]*)\]", self.parameters)
        ]


NESTS = {
    "scaled product of halves": GpuNest(
        "inout C: f32[131, 77], A: f16[131, 72], B: f16[72, 77]",
        """for i < 131 {
             for j < 77 { C[i, j] *= 2 }
             for k < 72, j < 77 { C[i, j] += f32(A[i, k]) * f32(B[k, j]) }
           }""",
        r"polyhedral.*instruction \w+ 16x8x16",
    ),
    "lower triangle of a product of halves": GpuNest(
        "inout C: f32[139, 139], A: f16[139, 136]",
        "for i < 139, j <= i, k < 136 { C[i, j] += f32(A[i, k]) * f32(A[j, k]) }",
        r"polyhedral.*instruction \w+ 16x8x16",
    ),
    "triangle times matrix in place": GpuNest(
        "A: f32[53, 53], inout B: f32[53, 41]",
        "for i < 53, j < 41 { for i < k < 53 { B[i, j] -= A[k, i] * B[k, j] }; B[i, j] *= 2 }",
        r"polyhedral.*B_before.*instruction",
    ),
    "product of two triangles": GpuNest(
        "inout C: f32[107, 107], A: f16[107, 107], B: f16[107, 107]",
        "for i < 107, j <= i, j <= k <= i { C[i, j] += f32(A[i, k]) * f32(B[k, j]) }",
        r"polyhedral.*instruction \w+ 16x8x16",
    ),
    "substitution": GpuNest(
        "L: i32[391, 391], inout X: i32[391]",
        "for i < 391 { for j < i { X[i] -= L[i, j] * X[j] }; X[i] *= 3 }",
        r"polyhedral.*parallel \w+_block",
    ),
    "elimination": GpuNest(
        "inout A: i32[139, 139]",
        """for i < 139 {
             for j < i { for k < j { A[i, j] -= A[i, k] * A[k, j] }; A[i, j] *= A[j, j] | 1 }
             for i <= j < 139, k < i { A[i, j] -= A[i, k] * A[k, j] }
           }""",
        r"polyhedral.*parallel",
    ),
    "a batch of eliminations": GpuNest(
        "inout A: i32[3, 37, 37]",
        """for b < 3, i < 37, j < 37 {
             for k < min(i, j) { A[b, i, j] -= A[b, i, k] * A[b, k, j] }
             A[b, i, j] += 1
           }""",
        r"polyhedral.*parallel b",
    ),
    "edit distance": GpuNest(
        "inout D: i32[203, 331], A: i32[203], B: i32[331]",
        """for 1 <= i < 203, 1 <= j < 331 {
             var change = D[i - 1, j - 1] + i32(A[i] != B[j])
             D[i, j] = min(change, min(D[i - 1, j], D[i, j - 1]) + 1)
           }""",
        r"polyhedral.*parallel \w+_tile.*spread D_update.i",
    ),
    "edit distance with gaps": GpuNest(
        "inout D: i32[203, 331], inout Gap: i32[203, 331], A: i32[203], B: i32[331]",
        """for 1 <= i < 203, 1 <= j < 331 {
             var change = D[i - 1, j - 1] + i32(A[i] != B[j])
             D[i, j] = min(change, min(Gap[i - 1, j], D[i, j - 1]) + 1)
             Gap[i, j] = min(change + 2, Gap[i - 1, j] + 1)
           }""",
        r"polyhedral.*parallel \w+_tile.*bind i to threads",
    ),
    "sweeps in place": GpuNest(
        "inout A: i32[75, 141]",
        """for t < 3, 1 <= i < 74, 1 <= j < 140 {
             A[i, j] = A[i - 1, j + 1] + 3 * A[i, j - 1] - A[i, j + 1] + 5 * A[i + 1, j - 1]
           }""",
        r"polyhedral.*parallel \w+_tile.*spread",
    ),
    "recurrences down the columns": GpuNest(
        "inout A: i32[61, 301], inout B: i32[61, 301]",
        """for 1 <= t < 61, j < 301 {
             var mixed = A[t - 1, j] * 3 + B[t - 1, j]
             A[t, j] += mixed
             B[t, j] -= mixed * mixed
           }""",
        r"polyhedral.*bind j to threads",
    ),
    "window of weights": GpuNest(
        "X: f32[71, 203], W: f32[5, 5], inout Y: f32[67, 199]",
        "for i < 67, j < 199 { Y[i, j] = sum[r < 5, s < 5](X[i + r, j + s] * W[r, s]) }",
        r"cache_read \w+\.X as X_box at",
    ),
    "long filter": GpuNest(
        "X: f32[9041], W: f32[31], inout Y: f32[9011]",
        "for i < 9011, k < 31 { Y[i] += X[i + k] * W[k] }",
        r"cache_read \w+\.X as X_box at",
    ),
    "cube of neighbours in time": GpuNest(
        "inout A: i32[17, 21, 71], inout B: i32[17, 21, 71]",
        "for t < 2 {{ for 1 <= i < 16, 1 <= j < 20, 1 <= k < 70 {{ B[i, j, k] = {} }}\n{} }}".format(
            " + ".join(f"A[i + {n // 9} - 1, j + {n // 3 % 3} - 1, k + {n % 3} - 1]" for n in range(27)),
            "for i < 17, j < 21, k < 71 { A[i, j, k] -= B[i, j, k] }",
        ),
        r"cache_read \w+\.A as A_box at",
    ),
}
