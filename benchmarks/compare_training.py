"""Times derived gradients and the backend of `torch.compile` beside eager PyTorch and its own compiler, on the CPU.

Run it with a Python that has both PyTorch and Tilewright. Arguments pick rows by a part of their names.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from harness.timing import OURS, race
from torch import nn
from torch.nn import functional

import tilewright as tw

WORKLOADS = (Path(__file__).parent / "workloads.tw").read_text()
NAMES = (OURS, "eager", "torch.compile")
ROW_SECONDS = 2

Function = Callable[..., Any]
# A name, our function, PyTorch's, the arguments, and the tensors whose gradients a step computes.
Row = tuple[str, Function, Function, list[Any], list[Any]]


def convolution(stride: int, is_depthwise: bool = False) -> Function:
    def run(x: Any, w: Any) -> Any:
        filters = w.permute(2, 0, 1)[:, None] if is_depthwise else w.permute(3, 2, 0, 1)
        groups = x.shape[3] if is_depthwise else 1
        return functional.conv2d(x.permute(0, 3, 1, 2), filters, None, stride, 1, 1, groups).permute(0, 2, 3, 1)

    return run


def operator_row(kernel: str, peer: Function, shapes: list[tuple[int, ...]], **sizes: int) -> Row:
    operator = tw.torch.op(WORKLOADS, kernel)
    arguments = [(torch.randn(shape) / 4).requires_grad_() for shape in shapes]
    name = " ".join([kernel, "x".join(map(str, shapes[0])), *(f"{size}={value}" for size, value in sizes.items())])
    return name, lambda *each: operator(*each, **sizes), peer, arguments, arguments


def model_rows(name: str, model: Any, shape: tuple[int, ...]) -> Iterator[Row]:
    for mode, wanted in (("inference", []), ("training", list(model.parameters()))):
        compiled = torch.compile(model.train(bool(wanted)), backend=tw.torch.backend, fullgraph=True)
        yield f"backend: {name}, {mode}", compiled, model, [torch.randn(shape)], wanted


def rows() -> Iterator[Row]:
    attend = functional.scaled_dot_product_attention
    yield operator_row("matmul", torch.mm, [(512, 512)] * 2)
    yield operator_row("dense_gelu", lambda x, w, b: functional.gelu(b.addmm(x, w)), [(512, 256), (256, 1024), (1024,)])
    yield operator_row("conv2d", convolution(1), [(8, 28, 28, 64), (3, 3, 64, 64)], PAD=1)
    yield operator_row("conv2d", convolution(2), [(8, 28, 28, 64), (3, 3, 64, 128)], STRIDE=2, PAD=1)
    yield operator_row("depthwise", convolution(1, True), [(8, 56, 56, 64), (3, 3, 64)], PAD=1)
    yield operator_row("softmax", lambda x: x.softmax(-1), [(2048, 1024)])
    shapes = [(2048, 768), (2048, 768), (768,), (768,)]
    yield operator_row("add_layernorm", lambda x, r, g, b: functional.layer_norm(x + r, g.shape, g, b), list(shapes))
    yield operator_row("attention", attend, [(2, 8, 512, 64)] * 3)
    yield operator_row("attention", lambda *each: attend(*each, is_causal=True), [(2, 8, 512, 64)] * 3, CAUSAL=1)

    layers = [each for _ in range(4) for each in (nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU())]
    yield from model_rows("perceptron", nn.Sequential(*layers), (1024, 256))
    torch.backends.mha.set_fastpath_enabled(False)  # which would hand every contender one opaque operator
    encoder = nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True, norm_first=True)
    yield from model_rows("transformer layer", encoder, (8, 128, 256))
    layers = [each for _ in range(3) for each in (nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())]
    yield from model_rows("convolutions", nn.Sequential(*layers), (8, 64, 28, 28))


def stepper(function: Function, arguments: list[Any], wanted: list[Any], seed: Any) -> Callable[[], Any]:
    def step() -> Any:
        with torch.set_grad_enabled(bool(wanted)):
            result = function(*arguments)
        return torch.autograd.grad(result, wanted, seed) if wanted else (result,)

    return step


def main() -> None:
    logging.getLogger("tilewright.torch").setLevel(logging.ERROR)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads. Above 1, Tilewright is faster.")
    print(f"{'':44}{'Tilewright':>11}{'eager':>8}{'torch.compile':>15}")
    for name, ours, peer, arguments, wanted in rows():
        if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
            continue
        torch.compiler.reset()
        seed = torch.randn_like(peer(*arguments))
        steps = [stepper(each, arguments, wanted, seed) for each in (ours, peer, torch.compile(peer, fullgraph=True))]
        actual, expected, _ = (step() for step in steps)
        scale = max(each.abs().max().item() for each in expected)
        # A ReLU whose operand rounds to the other side of 0 changes a gradient by a whole term.
        torch.testing.assert_close(
            actual, expected, rtol=0, atol=2e-2 * scale if "convolutions" in name else 1e-4 * scale
        )
        ours_seconds, eager, inductor = map(race(dict(zip(NAMES, steps, strict=True)), ROW_SECONDS).__getitem__, NAMES)
        ratios = f"{eager / ours_seconds:7.2f}x{inductor / ours_seconds:14.2f}x"
        print(f"{name:44}{ours_seconds * 1e3:8.2f} ms{ratios}", flush=True)


if __name__ == "__main__":
    main()
