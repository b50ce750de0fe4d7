"""Trains a small network whose gated block is one Tilewright kernel, and times it beside PyTorch's own.

Run it with `python examples/train_torch.py [--device cuda]`.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

import tilewright as tw

# An RMS norm, two products, a SwiGLU gate, a third product and a residual connection. Its gradient is derived.
gated_block = tw.torch.op("""
kernel gated_block<T>(X: T[M, D], Gain: T[D], Gate: T[D, H], Up: T[D, H], Down: T[H, D]) -> Y {
  Scale[i] = rsqrt(sum[d](X[i, d] * X[i, d]) / D + 1e-6)
  Normed[i, d] = X[i, d] * Scale[i] * Gain[d]
  G[i, h] = sum[d](Normed[i, d] * Gate[d, h])
  U[i, h] = sum[d](Normed[i, d] * Up[d, h])
  Y[i, d] = X[i, d] + sum[h](G[i, h] * sigmoid(G[i, h]) * U[i, h] * Down[h, d])
}
""")


def gated_block_in_pytorch(x: Any, gain: Any, gate: Any, up: Any, down: Any) -> Any:
    normed = functional.rms_norm(x, gain.shape, gain, eps=1e-6)
    return torch.addmm(x, functional.silu(normed @ gate) * (normed @ up), down)


CLASSES = 8


def spirals(count: int) -> tuple[Any, Any]:
    """Points on interleaved arms, and the arm of each."""
    labels, radii = torch.randint(CLASSES, (count,)), 0.3 + 2 * torch.rand(count)
    angles = 2 * torch.pi * labels / CLASSES + 1.5 * radii + 0.08 * torch.randn(count)
    return torch.stack([radii * angles.cos(), radii * angles.sin()], dim=1), labels


def first_weights(width: int, hidden: int, blocks: int) -> list[Any]:
    shapes = [(2, width), (width, CLASSES), *[(width,), (width, hidden), (width, hidden), (hidden, width)] * blocks]
    return [torch.ones(shape) if len(shape) == 1 else torch.randn(shape) / shape[0] ** 0.5 / 2 for shape in shapes]


def loss_with(block: Callable[..., Any]) -> Callable[..., Any]:
    def loss(weights: list[Any], points: Any, labels: Any) -> Any:
        x = torch.sin(points @ weights[0] * 4)
        for start in range(2, len(weights), 4):
            x = block(x, *weights[start : start + 4])
        return functional.cross_entropy(x @ weights[1], labels)

    return loss


class Training:
    def __init__(self, loss: Callable[..., Any], weights: list[Any]) -> None:
        self._loss = loss
        self._weights = [each.requires_grad_() for each in copy.deepcopy(weights)]
        self._optimizer = torch.optim.SGD(self._weights, lr=0.1, momentum=0.9, fused=True)
        self.losses: list[float] = []
        self.step_seconds: list[float] = []

    def train(self, batches: list[tuple[Any, Any]]) -> None:
        start = time.perf_counter()
        for points, labels in batches:
            self._optimizer.zero_grad()
            loss = self._loss(self._weights, points, labels)
            loss.backward()
            self._optimizer.step()
        self.losses.append(loss.item())  # which waits for a GPU
        self.step_seconds.append((time.perf_counter() - start) / len(batches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    for name, default in {"batch": 2048, "width": 64, "hidden": 256, "blocks": 3, "rounds": 15}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-inductor", action="store_true", help="leave out torch.compile's own backend")
    options = parser.parse_args()

    losses = {"eager PyTorch": loss_with(gated_block_in_pytorch)}
    if not options.no_inductor:
        losses["torch.compile"] = torch.compile(loss_with(gated_block_in_pytorch), fullgraph=True)
    losses["tw.torch.op"] = loss_with(gated_block)
    losses["tilewright backend"] = torch.compile(
        loss_with(gated_block_in_pytorch), backend=tw.torch.backend, fullgraph=True
    )

    torch.manual_seed(0)
    weights = [each.to(options.device) for each in first_weights(options.width, options.hidden, options.blocks)]
    trainings = {name: Training(loss, weights) for name, loss in losses.items()}
    # All take turns on the same batches. The first round is one step, in which everything compiles.
    for count in [1] + [10] * options.rounds:
        batches = [spirals(options.batch) for _ in range(count)]
        for training in trainings.values():
            training.train([(points.to(options.device), labels.to(options.device)) for points, labels in batches])

    eager = statistics.median(trainings["eager PyTorch"].step_seconds[1:])
    print(f"{'':20}{'first step':>11}{'a step':>11}{'speed':>8}   loss")
    for name, training in trainings.items():
        first, step = training.step_seconds[0], statistics.median(training.step_seconds[1:])
        trend = f"{training.losses[0]:.3f} -> {training.losses[-1]:.3f}"
        print(f"{name:20}{first:9.2f} s{step * 1e3:8.2f} ms{eager / step:7.2f}x   {trend}")


if __name__ == "__main__":
    main()
