"""`tw.torch.op`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from gradients import FEATURE_CASES, KERNELS, WORKLOAD_CASES, WORKLOADS
from gradients.random_kernels import generate
from surface import ROOT, assert_listed
from surface.package import module_lines
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn import functional

import tilewright as tw
from tilewright import _dlpack

# Scattered additions on a GPU meet in any order.
CHECK = {"nondet_tol": 1e-12, "fast_mode": True}


def tensors(case, device, dtype=torch.float64):
    made = [
        torch.tensor(array.tolist(), dtype=torch.tensor(array).dtype, device=device).reshape(array.shape)
        for array in case.arguments()
    ]
    return [each.to(dtype).requires_grad_() if each.is_floating_point() else each for each in made]


def function_of(case):
    operator = tw.torch.op(case.text, case.kernel)
    return lambda *arguments: operator(*arguments, **case.sizes)


def random(*shapes, **options):
    return [torch.randn(shape, **options).requires_grad_() for shape in shapes]


def results_and_gradients(function, arguments):
    result = function(*arguments)
    seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(result)
    return [result, *torch.autograd.grad(result, [each for each in arguments if each.requires_grad], seed)]


@pytest.mark.parametrize("case", WORKLOAD_CASES, ids=str)
def test_opcheck_and_gradcheck(case, device):
    arguments = tensors(case, device)
    outcomes = torch.library.opcheck(tw.torch.op(case.text, case.kernel), tuple(arguments), case.sizes)
    assert set(outcomes.values()) == {"SUCCESS"}
    assert gradcheck(function_of(case), arguments, nondet_tol=1e-12)


@pytest.mark.parametrize("case", FEATURE_CASES, ids=str)
def test_gradcheck_of_the_language(case, device):
    assert gradcheck(function_of(case), tensors(case, device), **CHECK)


SECOND = ("dense_gelu", "softmax", "add_layernorm", "conv2d", "two_layers", "cross_entropy", "embedding")


@pytest.mark.parametrize("case", [case for case in WORKLOAD_CASES + FEATURE_CASES if case.kernel in SECOND], ids=str)
def test_second_derivatives(case, device):
    assert gradgradcheck(function_of(case), tensors(case, device), check_undefined_grad=False, **CHECK)


def test_second_derivatives_of_a_product_at_its_zeros(device):
    product = tw.torch.op("kernel f(X: f64[M, N]) -> Y { Y[i] = prod[j](X[i, j]) }")
    x = torch.tensor([[2.0, 0, 3], [0, 0, 5], [0, 0, 0]], dtype=torch.float64, device=device, requires_grad=True)
    assert gradgradcheck(product, [x])


@pytest.mark.parametrize("seed", range(100, 106))
def test_random_kernel(seed):
    case = generate(seed)
    assert gradcheck(function_of(case), tensors(case, "cpu"), check_undefined_grad=False, **CHECK)


def conv(x, w):
    return functional.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), stride=2, padding=1).permute(0, 2, 3, 1)


LAYERS = {
    "dense_gelu": (lambda x, w, b: functional.gelu(x @ w + b), [(192, 136), (136, 200), (200,)], {}),
    "conv2d": (conv, [(4, 18, 17, 32), (3, 3, 32, 48)], {"STRIDE": 2, "PAD": 1}),
    "add_layernorm": (
        lambda x, r, g, b: functional.layer_norm(x + r, g.shape, g, b),
        [(300, 200), (300, 200), (200,), (200,)],
        {},
    ),
    "attention": (
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
        [(2, 2, 160, 64)] * 3,
        {"CAUSAL": 1},
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_layers_agree_with_pytorch(name, dtype, device):
    reference, shapes, sizes = LAYERS[name]
    arguments = random(*shapes, dtype=dtype, device=device)
    exact = [each.detach().cpu().double().requires_grad_() for each in arguments]
    actual = results_and_gradients(lambda *each: tw.torch.op(WORKLOADS, name)(*each, **sizes), arguments)
    for got, wanted in zip(actual, results_and_gradients(reference, exact), strict=True):
        assert (got.dtype, got.device.type) == (dtype, device)
        tolerance = (128 if dtype == torch.float32 else 2) * torch.finfo(dtype).eps * wanted.abs().max().item()
        torch.testing.assert_close(got.cpu().double(), wanted, rtol=0, atol=tolerance)


def test_one_graph_serves_every_size(device):
    convolution, graphs = tw.torch.op(WORKLOADS, "conv2d"), []

    def function(x, w):
        return convolution(x.sin(), w, STRIDE=2, PAD=1).flatten(1, 2) * 2

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    for batch, height in [(2, 9), (7, 12)]:
        arguments = random((batch, height, 8, 4), (3, 3, 4, 5), device=device)
        torch.testing.assert_close(*(results_and_gradients(each, arguments) for each in (compiled, function)))
    assert len(graphs) == 1


def test_inductor_compiles_around_it_without_a_break(device):
    layer = tw.torch.op(WORKLOADS, "dense_gelu")

    def function(x, w, b):
        return layer(layer(x, w.t(), b).t(), w, b)

    arguments = random((6, 6), (6, 6), (6,), device=device)
    compiled = torch.compile(function, fullgraph=True)
    torch.testing.assert_close(*(results_and_gradients(each, arguments) for each in (compiled, function)))


def test_scalars_are_numbers_or_tensors_with_gradients(device):
    scalars = tw.torch.op(KERNELS, "scalars")
    x = torch.arange(3, dtype=torch.float64, device=device)
    alpha = torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
    for function in (scalars, torch.compile(lambda *each: scalars(*each), fullgraph=True, backend="aot_eager")):
        for number in (0.1, 0.3, 2):
            assert function(number, x, 0)[0].tolist() == [0, number, 2 * number]
        assert torch.autograd.grad(function(alpha, x, 0)[0].sum(), alpha)[0].item() == 3
    assert set(torch.library.opcheck(scalars, (alpha, x, alpha.detach() * 2)).values()) == {"SUCCESS"}


def test_only_what_the_gradient_needs_is_kept():
    def kept_shapes(kernel, *arguments):
        shapes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda each: shapes.append(tuple(each.shape)), lambda _: None):
            tw.torch.op(WORKLOADS, kernel)(*arguments)
        return shapes

    x, w, b = random((2, 3), (3, 4), (4,))
    assert kept_shapes("transpose", x) == []
    assert kept_shapes("matmul", x.detach(), w) == [(2, 3)]
    assert kept_shapes("dense_gelu", x.detach(), w.detach(), b) == [(4,), (2, 4)]
    assert (1, 1, 9, 9) not in kept_shapes("attention", *random(*[(1, 1, 9, 4)] * 3))


def test_gradients_that_are_equal_accumulate_apart():
    x, r, g, b = random((2, 3), (2, 3), (3,), (3,))
    layer = tw.torch.op(WORKLOADS, "add_layernorm")
    layer(x, r, g, b).square().sum().backward()
    before = r.grad.clone()
    x.sum().backward()
    torch.testing.assert_close((x.grad, r.grad), (before + 1, before))


def test_a_kept_tensor_that_changes_is_noticed():
    (x,), w = random((2, 2)), torch.ones(2, 2)
    y = tw.torch.op(WORKLOADS, "matmul")(x, w)
    w += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_updates_in_place_run_and_refuse_a_gradient(device):
    jacobi = tw.torch.op(WORKLOADS, "jacobi2d")
    a, b = torch.eye(3, device=device), torch.zeros(3, 3, device=device)
    assert set(torch.library.opcheck(jacobi, (a, b), {"STEPS": 1}).values()) == {"SUCCESS"}
    assert jacobi(a, b, STEPS=1) is None
    assert (a[1, 1].item(), b[1, 1].item()) == pytest.approx((0.04, 0.2))
    with pytest.raises(tw.Error, match="'A' is updated in place") as caught:
        jacobi(a.requires_grad_(), b, STEPS=1)
    assert (caught.value.code, caught.value.line) == (
        "unsupported",
        WORKLOADS.split("kernel jacobi2d")[0].count("\n") + 1,
    )


def test_batches_exports_and_meta_tensors():
    matmul = tw.torch.op(WORKLOADS, "matmul")
    assert matmul is tw.torch.op(WORKLOADS, "matmul")
    x, w = torch.randn(2, 3, 4), torch.randn(4, 5)
    torch.testing.assert_close(torch.vmap(matmul, (0, None))(x, w), x @ w)
    assert matmul(x[0].to("meta"), w.to("meta")).shape == (3, 5)

    class Layer(torch.nn.Module):
        def forward(self, a, b):
            return matmul(a, b)

    torch.testing.assert_close(torch.export.export(Layer(), (x[0], w)).module()(x[1], w), x[1] @ w)


def test_kernels_run_on_pytorchs_threads_and_a_forked_child_on_its_own():
    script = """
import os, pathlib, torch, tilewright as tw
def pool_size():
    return sum(each.read_text() == "tilewright\\n" for each in pathlib.Path("/proc/self/task").glob("*/comm"))
double = tw.torch.op("kernel f(X: f32[N]) -> Y { Y[i] = 2 * X[i] }", threads=3)
x = torch.arange(3e6)
for threads in (1, 2, 5):
    torch.set_num_threads(threads)
    assert torch.equal(double(x), 2 * x) and pool_size() == 0
if os.fork() == 0:
    os._exit(0 if (double(x).numpy() == 2 * x.numpy()).all() and pool_size() == 2 else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_cuda_graph_captures_both_passes():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    layer = tw.torch.op(WORKLOADS, "dense_gelu")
    arguments = random((64, 32), (32, 48), (48,), device="cuda")
    graphed = torch.cuda.make_graphed_callables(lambda *each: layer(*each), tuple(arguments))
    arguments = random((64, 32), (32, 48), (48,), device="cuda")
    torch.testing.assert_close(*(results_and_gradients(each, arguments) for each in (graphed, layer)))


@pytest.mark.parametrize("place", ["plain", "with gradients", "meta"])
@pytest.mark.parametrize(
    ("kernel", "change", "sizes", "code", "words"),
    [
        ("dense_gelu", lambda x, w, b: (x, w[1:], b), {}, "shape", "kernel dense_gelu<T>"),
        ("dense_gelu", lambda x, w, b: (x, w, w), {}, "shape", "has rank 1"),
        ("dense_gelu", lambda x, w, b: (x, w.double(), b), {}, "type", "'W' takes"),
        ("matmul", lambda x, w, b: (x.to(torch.complex64), w), {}, "type", "which kernels do not have"),
        ("conv2d", lambda x, w, b: (x[None, None], w[None, None]), {"PAD": -1}, "shape", "PAD is -1"),
    ],
)
def test_bad_arguments(kernel, change, sizes, code, words, place):
    options = {"device": "meta"} if place == "meta" else {"requires_grad": place != "plain"}
    arguments = change(*(torch.ones(shape, **options) for shape in [(2, 3), (3, 4), (4,)]))
    with pytest.raises(tw.Error, match=words) as caught:
        tw.torch.op(WORKLOADS, kernel)(*arguments, **sizes)
    assert caught.value.code == code


def test_other_refusals():
    with forward_ad.dual_level(), pytest.raises(tw.Error, match="no forward-mode"):
        tw.torch.op(WORKLOADS, "transpose")(forward_ad.make_dual(torch.ones(2, 2), torch.ones(2, 2)))
    with pytest.raises(tw.Error, match="size 'S' has no value"):
        tw.torch.op(KERNELS, "stride_past_the_window")(*random((5, 2), (2, 2, 2), dtype=torch.float64))
    with pytest.raises(tw.Error, match="named 'lambda'"):
        tw.torch.op("kernel f(X: f32[N], lambda: size) -> Y { Y[i] = X[i] * lambda }")
    with pytest.raises(tw.Error, match="not a float"):
        tw.torch.op("kernel f(X: f32[N], n: i32) -> Y { Y[i] = X[i] * n }")(torch.ones(1), 0.5)
    with pytest.raises(tw.Error, match="must be a str"):
        tw.torch.op(None)


def test_names_that_pytorch_would_not_take():
    scaled = tw.torch.op("kernel größe(in: f32[N], λ: f32) -> Y { Y[i] = in[i] * λ }")
    assert scaled(torch.ones(1), 3).tolist() == [3]


SCALE = "kernel scale(X: f32[N], a: i8) -> Y { Y[i] = X[i] * a }"


def test_it_is_pickled_as_its_source():
    for operator in tw.torch.op(SCALE), tw.torch.op("kernel copy(X: f32[N]) -> Y { Y[i] = X[i] }", threads=1):
        assert pickle.loads(pickle.dumps(operator)) is operator


def test_a_stored_pickle_is_the_same_operator():
    stored = (ROOT / "tests/stored/pickles-1/operator.pickle").read_bytes()
    assert pickle.loads(stored) is tw.torch.op(SCALE, "scale", threads=3, precision="tf32")


def test_a_saved_graphs_recipe_runs_unless_it_is_of_a_later_version():
    recipe = '[1, "kernel twice(X: f32[N]) -> Y { Y[i] = 2 * X[i] }", null, null, "f32"]'
    tw.torch.op(SCALE)
    assert torch.ops.tilewright.run(recipe, [torch.ones(1)], [])[0].tolist() == [2]
    with pytest.raises(tw.Error, match="a later release"):
        torch.ops.tilewright.run(recipe.replace("[1,", "[2,"), [torch.ones(1)], [])


def test_the_public_surface():
    assert_listed("torch", list(module_lines(tw.torch)))


def test_no_room_for_a_result_is_still_pytorchs_error(monkeypatch):
    def refuse(*arguments, **options):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    like = torch.ones(1)
    monkeypatch.setattr(torch, "empty", refuse)
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory") as caught:
        _dlpack.allocate(like, "Y", (4,), "f32")
    assert isinstance(caught.value, tw.Error)
    assert pickle.loads(pickle.dumps(caught.value)).code == "resources"


def test_the_name_that_saved_graphs_hold_stays():
    assert tw.torch.op(SCALE).name() == "tilewright::scale_3677a559a4af"


def test_scalars_are_taken_as_a_kernel_takes_them():
    scale, x = tw.torch.op(SCALE), torch.ones(1)
    assert [scale(x, np.int64(3)).item(), scale(x, a=4).item()] == [3, 4]
    for number in 300, 2**70, np.float32(1.5):
        with pytest.raises(tw.Error, match=r"error\[type\]"):
            scale(x, number)
