"""Contractions give exact answers on the simulator, by each route that a chip offers."""

import math
from pathlib import Path

import numpy as np
import pytest
from cuda_products import (
    CONVOLUTION,
    INTEGER_MATMUL,
    MATMUL,
    Product,
    check_random_product,
    convolution,
    convolve,
    matmul,
    small_chip,
    whole_numbers,
)
from gpu_kernels import refusal

import tilewright as tw

CHIPS = ["cuda:sm_75+sim", "cuda:sm_80+sim", "cuda:sm_90a+sim"]
WARPGROUPS = "block=128x128x64,warp=64x128x64,instruction=64x128x16,stages=3"

DENSE_GELU = """fn gelu(x) = 0.5 * x * (1 + erf(x / sqrt(2)))
kernel f<T>(X: T[M, K], W: T[K, N], B: T[N]) -> Y {
  H[i, j] = sum[k](X[i, k] * W[k, j])
  Y[i, j] = gelu(H[i, j] + B[j])
}"""


@pytest.fixture(scope="session")
def chips(tmp_path_factory):
    return tmp_path_factory.mktemp("chips")


def emit(command, source, stage, *options):
    Path("k.tw").write_text(source)
    return command.text("emit", "k.tw", "--stage", stage, *options)


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("size", [(131, 77, 203), (130, 72, 200)])
def test_a_ragged_f16_product(target, size):
    matmul(size, "f16").check(target)


@pytest.mark.parametrize("target", CHIPS)
def test_a_ragged_dense_layer(target):
    x, w, b = (whole_numbers(shape, "f16") / np.float16(4) for shape in [(70, 88), (88, 136), (136,)])
    h = x.astype(float) @ w.astype(float) + b
    expected = 0.5 * h * (1 + np.vectorize(math.erf)(h / math.sqrt(2)))
    np.testing.assert_allclose(tw.compile(DENSE_GELU, target=target)(x, w, b), expected, rtol=2**-10, atol=2e-6)


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize(
    "shapes", [((2, 9, 11, 64), (3, 3, 64, 40), 1, 1), ((2, 13, 10, 3), (5, 3, 3, 19), 2, 2)], ids=["deep", "rgb"]
)
def test_a_ragged_convolution(target, shapes):
    convolution(*shapes).check(target)


@pytest.mark.parametrize(
    ("source", "options", "present", "absent"),
    [
        (MATMUL, "sm_75 --type T=f16", ["mma.sync.aligned.m16n8k8", "ldmatrix"], ["cp.async"]),
        (MATMUL, "sm_80 --type T=bf16", ["m16n8k16.row.col.f32.bf16", "cp.async.cg"], ["wgmma"]),
        (MATMUL, "sm_90a --type T=f16", ["wgmma.mma_async", "2d.shared::cluster.global", "2d.global"], ["mma.sync"]),
        (MATMUL, "sm_120 --type T=f16", ["mma.sync.aligned.m16n8k16"], ["wgmma"]),
        (MATMUL, "sm_90a --type T=f32", ["fma", "cp.async"], ["mma.sync", "wgmma"]),
        (MATMUL, "sm_80 --type T=f32 --precision tf32", ["f32.tf32.tf32", "cvt.rna"], []),
        (MATMUL, "sm_75 --type T=bf16", ["fma"], ["mma.sync"]),
        (INTEGER_MATMUL, "sm_75 --type T=i8,U=u8", ["m8n8k16.row.col.s32.s8.u8"], []),
        (INTEGER_MATMUL, "sm_89 --type T=i8,U=i8", ["m16n8k32.row.col.s32.s8.s8"], []),
    ],
)
def test_each_chip_takes_its_best_instructions(command, source, options, present, absent):
    chip, *rest = options.split()
    text = emit(command, source, "source", "--size", "M=2048,N=2048,K=2048", "--target", f"cuda:{chip}+sim", *rest)
    assert [word for word in present + absent if word in text] == present


@pytest.mark.parametrize("window", ["R=3,S=3,STRIDE=1,PAD=1", "R=3,S=5,STRIDE=2,PAD=2", "R=2,S=2,STRIDE=2,PAD=0"])
@pytest.mark.parametrize("image", ["N=32,IH=56,IW=56,C=64", "N=1,IH=128,IW=256,C=128", "N=1,IH=57,IW=90,C=256"])
def test_windows_are_loaded_by_tma_alone(command, image, window):
    sizes = f"{image},{window},F=128"
    text = emit(command, CONVOLUTION, "source", "--size", sizes, "--type", "T=f16", "--target", "cuda:sm_90a+sim")
    assert ".im2col" in text
    assert "cp.async.cg" not in text


@pytest.mark.parametrize("layouts", [("dense", "transposed"), ("transposed", "dense"), ("shifted", "padded")])
@pytest.mark.parametrize(("capability", "tile"), [(80, "block=64x64x32,warp=32x32x32"), (90, WARPGROUPS)])
def test_operands_may_lie_either_way(chips, capability, tile, layouts):
    matmul((264, 136, 150), "f16", layouts).check(small_chip(chips, capability), tile=tile)


def test_the_widest_warpgroups_hand_on_registers(chips):
    matmul((300, 264, 136), "bf16").check(small_chip(chips, 90), tile="block=128x256x64,instruction=64x256x16")


@pytest.mark.parametrize("tile", ["block=192x144x32,warp=64x144x32", "block=128x96x96,warp=64x48x96"])
def test_more_than_two_warpgroups_share_a_block(chips, tile):
    product = matmul((200, 152, 200), "f16", ("transposed", "dense"))
    product.check(small_chip(chips, 90), tile=f"{tile},instruction=64x48x16")


@pytest.mark.parametrize("shape", [(3, 50), (2, 3, 5, 8)], ids=["1-d", "3-d"])
def test_dilated_windows_of_other_ranks_are_loaded_by_tma(command, shape):
    rank = len(shape) - 1
    sizes, pixels, taps = (", ".join(letters[:rank]) for letters in ("DHV", "opq", "rst"))
    places = [f"{pixel} + 2 * {tap} - 1" for pixel, tap in zip("opq"[:rank], "rst", strict=False)]
    guard = " and ".join(f"0 <= {place} < {size}" for place, size in zip(places, "DHV", strict=False))
    ranges = ", ".join(f"{pixel} < {size}" for pixel, size in zip(pixels.split(", "), "DHV", strict=False))
    source = f"""kernel f(X: f16[N, {sizes}, 32], W: f16[{"2, " * rank}32, 16]) -> Y {{
      Y[n, {ranges}, f] = sum[{taps}, c]((X[n, {", ".join(places)}, c] if {guard} else 0) * W[{taps}, c, f]) }}"""
    target, tile = "cuda:sm_90a+sim", "block=64x16x32,instruction=64x16x16"
    given = ",".join(f"{name}={extent}" for name, extent in zip("NDHV", shape, strict=False))
    text = emit(command, source, "source", "--size", given, "--target", target, "--tile", tile)
    assert f"{rank + 2}d.shared::cluster.global.im2col" in text
    x, w = whole_numbers((*shape, 32), "f16"), whole_numbers((*[2] * rank, 32, 16), "f16")
    Product(source, [x, w], tw.compile(source, target="interp")(x, w)).check(target, tile=tile)


@pytest.mark.parametrize("channels", [64, 24], ids=["tma", "threads"])
@pytest.mark.parametrize("teams", [1, 2])
def test_resident_blocks_take_tile_after_tile(command, chips, channels, teams):
    target = small_chip(chips, 90)
    options = ["--size", f"N=3,IH=12,IW=12,C={channels},R=3,S=2,F=32,STRIDE=1,PAD=1", "--type", "T=f16"]
    steps = emit(
        command,
        CONVOLUTION,
        "schedule",
        *options,
        "--target",
        target,
        "--tile",
        "block=64x32x64,instruction=64x32x16,stages=5",
    )
    lines = [f"persist {line.split()[1]} by {teams}" if "persist" in line else line for line in steps.splitlines()]
    assert any("persist" in line for line in lines)
    convolution((3, 12, 12, channels), (3, 2, channels, 32), 1, 1).check(target, schedule="\n".join(lines))


@pytest.mark.parametrize("target", CHIPS[1:])
def test_a_deep_narrow_product_is_split_along_its_depth(command, target):
    options = ["--size", "M=16,N=24,K=20011", "--type", "T=f16", "--target", target]
    assert "factor C.k" in emit(command, MATMUL, "schedule", *options)
    matmul((16, 24, 20011), "f16", ("padded", "dense")).check(target)


@pytest.mark.parametrize("tile", ["block=32x32x16,warp=16x16x16", "block=64x32x16,instruction=64x32x16"])
def test_the_last_part_of_the_depth_may_have_fewer_turns(command, tile):
    options = ["--size", "M=64,N=32,K=112", "--type", "T=f16", "--target", "cuda:sm_90a+sim", "--tile", tile]
    steps = emit(command, MATMUL, "schedule", *options).replace("parallel", "parallel Sum_parts")
    steps = "factor C.k by 48 as Sum\n" + steps.replace("persist C_rows", "persist Sum_parts")
    matmul((64, 32, 112), "f16", ("dense", "shifted")).check("cuda:sm_90a+sim", schedule=steps)


def test_misaligned_operands_of_a_large_product_are_repacked(command):
    options = ["--type", "T=f16", "--target", "cuda:sm_90a+sim"]
    steps = emit(command, MATMUL, "schedule", "--size", "M=4093,N=4099,K=4091", *options)
    assert steps.count("align") == 2
    assert "cp.async.c" not in emit(command, MATMUL, "source", "--size", "M=4093,N=4099,K=4091", *options)
    products = [line for line in steps.splitlines() if "_packed." not in line.split()[1] and "parallel A_" not in line]
    products = [line for line in products if "parallel B_" not in line]
    matmul((141, 135, 75), "f16").check("cuda:sm_90a+sim", schedule="\n".join(products))


def test_tf32_is_used_only_when_asked_for():
    a = np.full((32, 8), 1 + 2.0**-12, np.float32)
    b = np.ones((8, 32), np.float32)
    assert tw.compile(MATMUL, target="cuda:sm_80+sim")(a, b)[0, 0] == 8 + 2.0**-9
    assert tw.compile(MATMUL, target="cuda:sm_80+sim", precision="tf32")(a, b)[0, 0] == 8


def test_an_f32_expression_of_f16_tensors_is_not_rounded():
    source = "kernel f(A: f16[M, K], B: f16[K, N]) -> C { C[i, j] = sum[k]((f32(A[i, k]) + 4096) * f32(B[k, j])) }"
    a, b = whole_numbers((40, 24), "f16"), whole_numbers((24, 40), "f16")
    Product(source, [a, b], (a.astype(float) + 4096) @ b.astype(float)).check("cuda:sm_80+sim")


def fused_products():
    a, b = whole_numbers((70, 72), "f16"), whole_numbers((72, 48), "f16", 1)
    wide_a, wide_b = a.astype(float), b.astype(float)
    scale, residual = whole_numbers((48,), "f16"), whole_numbers((70, 48), "f16")
    head = "kernel f(A: f16[M, K], B: f16[K, N]"
    yield (
        "dequantised",
        Product(
            "kernel f(A: f16[M, K], Q: i8[K, N], S: f16[N]) -> C { C[i, j] = sum[k](A[i, k] * (f16(Q[k, j]) * S[j])) }",
            [a, b.astype(np.int8), scale],
            wide_a @ (wide_b * scale),
        ),
    )
    yield (
        "not zero when padded",
        Product(
            head + ") -> C { C[i, j] = sum[k]((max(A[i, k], 0) + 1) * (B[k, j] - 2)) }",
            [a[:, :67], b[:67]],
            (np.maximum(wide_a[:, :67], 0) + 1) @ (wide_b[:67] - 2),
        ),
    )
    yield (
        "three factors",
        Product(
            head + ", S: f16[N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j] * S[j]) }",
            [a, b, scale],
            wide_a @ wide_b * scale,
        ),
    )
    yield (
        "residual, transposed",
        Product(
            head + ", R: f16[M, N]) -> C { C[j, i] = max(sum[k](A[i, k] * B[k, j]) + R[i, j], 0) }",
            [a, b, residual],
            np.maximum(wide_a @ wide_b + residual, 0).T,
        ),
    )
    yield (
        "to bool",
        Product(
            head + ") -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) > i - j }",
            [a, b],
            wide_a @ wide_b > np.subtract.outer(np.arange(70), np.arange(48)),
        ),
    )
    yield (
        "masked",
        Product(
            head + ") -> C { C[i, j] = sum[k](A[i, k] * B[k, j] if k <= i else 0) }", [a, b], np.tril(wide_a) @ wide_b
        ),
    )
    rows = np.arange(90) * 7 % 70
    yield (
        "gathered",
        Product(
            head + ", I: i64[U]) -> C { C[u, j] = sum[k](A[I[u], k] * B[k, j]) }", [a, b, rows], wide_a[rows] @ wide_b
        ),
    )
    yield (
        "min-plus",
        Product(
            head + ") -> C { C[i, j] = min[k](A[i, k] + B[k, j] + 9) }",
            [a[:, :67], b[:67]],
            (wide_a[:, :67, None] + wide_b[:67]).min(axis=1) + 9,
        ),
    )
    x, y = whole_numbers((2, 4, 20, 24), "f16"), whole_numbers((2, 2, 30, 24), "f16")
    yield (
        "grouped heads",
        Product(
            """kernel f(Q: f16[B, 4, M, D], K: f16[B, 2, N, D]) -> S {
          S[b, h, i, j] = sum[d](Q[b, h, i, d] * K[b, h // 2, j, d]) }""",
            [x, y],
            x.astype(float) @ y.astype(float).repeat(2, axis=1).swapaxes(2, 3),
        ),
    )
    x, w = whole_numbers((2, 7, 8, 8), "f16"), whole_numbers((3, 3, 8, 24), "f16")
    yield (
        "channels first",
        Product(
            """kernel f(X: f16[N, C, H, V], W: f16[F, C, 3, 3]) -> Y {
          Y[n, f, p < H - 2, q < V - 2] = sum[c, r, s](X[n, c, p + r, q + s] * W[f, c, r, s]) }""",
            [x.transpose(0, 3, 1, 2).copy(), w.transpose(3, 2, 0, 1).copy()],
            convolve(x, w, 1, 0).transpose(0, 3, 1, 2),
        ),
    )


@pytest.mark.parametrize("target", [CHIPS[0], CHIPS[2]])
@pytest.mark.parametrize("product", [pytest.param(product, id=name) for name, product in fused_products()])
def test_prologues_epilogues_and_other_spellings(product, target):
    product.check(target, tile="block=64x64x32")


def test_a_product_written_as_loops_adds_to_its_target(chips):
    source = """kernel f(A: f16[M, K], B: f16[K, N], inout C: f32[M, N]) {
      for i < M, k < K, j < N { C[i, j] += f32(A[i, k]) * f32(B[k, j]) } }"""
    a, b, c = whole_numbers((70, 40), "f16"), whole_numbers((40, 52), "f16"), whole_numbers((70, 52), "f32")
    expected = c + a.astype(float) @ b.astype(float)
    tw.compile(source, target=small_chip(chips, 90), tile="instruction=64x32x16")(a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_a_subscript_out_of_range_in_an_operand_is_reported():
    product = dict(fused_products())["gathered"]
    product.arguments[2][41] = 70
    error = refusal(product.check, "cuda:sm_90a+sim")
    assert (error.code, "70" in str(error)) == ("index", True)


@pytest.mark.parametrize("seed", range(16))
def test_random_products_and_tiles(chips, seed):
    check_random_product(seed, chips)
