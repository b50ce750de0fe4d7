"""Spreads heat through a plate for 1,000 steps on an OpenCL device, and draws it. The plate goes there and back once.

python examples/heat.py [heat.png] [--target opencl]
"""

import argparse
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tilewright as tw

SIDE, STEPS = 256, 1000

# The edges keep their temperatures.
step = tw.compile("""
kernel step(U: f32[H, W], rate: f32) -> V {
  V[y < H, x < W] = (
    U[y, x] + rate * (U[y - 1, x] + U[y + 1, x] + U[y, x - 1] + U[y, x + 1] - 4 * U[y, x])
    if 0 < y < H - 1 and 0 < x < W - 1 else U[y, x])
}
""")


def first_plate() -> NDArray[np.float32]:
    """Cold, with a hot ring, a hot spot and a hot lower edge."""
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE
    ring = abs(np.hypot(x - 0.36, y - 0.42) - 0.22) < 0.07
    spot = np.hypot(x - 0.8, y - 0.25) < 0.1
    plate = np.zeros((SIDE, SIDE), np.float32)
    plate[ring | spot] = plate[-1] = 1
    return plate


def draw(plate: NDArray[np.float32]) -> bytes:
    """A PNG, from black through red and yellow to white."""
    colours = np.clip(3 * plate[..., None] - np.arange(3), 0, 1) * 255
    rows = b"".join(b"\0" + row.tobytes() for row in colours.astype(np.uint8))
    header = struct.pack(">IIBBBBB", plate.shape[1], plate.shape[0], 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulates heat in a plate, and draws it.")
    parser.add_argument("picture", nargs="?", type=Path, default=Path("heat.png"))
    parser.add_argument("--target", default="opencl")
    options = parser.parse_args()

    plate = first_plate()
    graph = tw.Graph(options.target)
    graph.bind("plate", plate)
    with graph.repeat(STEPS, swap=("plate", "next")):
        graph.task(step, "plate", 0.2, out="next")
    graph.run()

    transfers = graph.transfers()
    print(f"{STEPS} steps on {options.target}: {transfers.uploads} upload, {transfers.downloads} download")
    options.picture.write_bytes(draw(plate))
    print(f"drew {options.picture}")


if __name__ == "__main__":
    try:
        main()
    except (tw.Error, OSError) as error:
        raise SystemExit(error) from None
