"""AutoTVM's tutorial: ten random trials of a matmul template over all two-way splits of its rows and columns.

Run it again, and it goes on from the trials that it has recorded.
"""

from pathlib import Path

import numpy as np

import tilewright as tw

HERE = Path(__file__).parent

generator = np.random.default_rng(0)
a, b = generator.random((2, 1024, 1024), np.float32)

matmul = tw.load(HERE / "matmul.tw", schedule=HERE / "two_way_splits.schedule", records="matmul.records")
tuning = matmul.tune(a, b, trials=10, strategy="random")
print(tuning)
tuning.plot("matmul.svg")

# The kernel now has the best values in its holes.
np.testing.assert_allclose(matmul(a, b), a @ b, rtol=1e-4)
print("the tuned kernel agrees with NumPy")
