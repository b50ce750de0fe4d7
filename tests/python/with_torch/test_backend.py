"""`torch.compile(backend="tilewright")`, against eager PyTorch."""

import copy
import importlib
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from gradients import WORKLOADS
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import tilewright as tw

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def exact_peers(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    tw.torch.report(clear=True)


def compiled(function, **options):
    return torch.compile(function, backend=tw.torch.backend, fullgraph=True, **options)


def left():
    return set(re.findall(r"left: \d+ x aten\.(\w+)", tw.torch.report()))


def step(function, arguments, parameters=()):
    results = tree_leaves(function(*arguments))
    wanted = [each for each in (*arguments, *parameters) if each.requires_grad]
    if not wanted or not torch.is_grad_enabled():
        return results
    loss = sum((each * torch.linspace(-1, 2, each.numel()).to(each).view(each.shape)).sum() for each in results)
    return [*results, *torch.autograd.grad(loss, wanted)]


def test_the_entry_point_names_the_backend():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    module, name = points["torch_dynamo_backends"]["tilewright"].split(":")
    assert getattr(importlib.import_module(module), name) is tw.torch.backend


def elementwise(x, y):
    unary = (torch.sin, torch.cos, torch.tanh, torch.erf, torch.sigmoid, torch.exp, torch.expm1, torch.abs, torch.neg)
    unary += (functional.relu, functional.silu, functional.gelu, functional.leaky_relu, functional.softplus)
    unary += (functional.hardswish, functional.relu6, functional.elu, torch.sign, torch.floor, torch.round)
    positive = x.abs() + 0.5
    return [
        sum(function(x) * (weight + 1) for weight, function in enumerate(unary)),
        positive.log() + positive.sqrt() * positive.rsqrt().log1p() - positive.reciprocal() + positive**y,
        torch.add(x, y, alpha=3) / positive + (1 - x) ** 3 + 2**y + functional.gelu(y, approximate="tanh"),
        torch.where((x > y) & ~(x <= 0.1), x.clamp(-1, 1), torch.maximum(x, y)).masked_fill(y > 1, 2.5),
    ]


def reductions(x, y):
    spread = x.var(0) + x.mean((0, 1)) + x.amax(0) - x.amin(1, keepdim=True) + x.sum()
    return [spread, (x * y).softmax(0), x.log_softmax(-1), functional.mse_loss(x, x * y)]


def moves(x, y):
    z = (x * y).t()
    parts = z.split(2)
    joined = torch.cat([parts[1], parts[0][:, 1:].sum(1, keepdim=True).expand(2, 4)]) + 1
    return [z[1], z.reshape(-1) * 2, z.unsqueeze(0).sin(), joined, functional.pad(z, (1, 2), value=3.0), z.tril()]


def products(x, y):
    scores = torch.addmm(y[:4], x, x.t(), beta=0.5, alpha=2).relu()
    return [torch.bmm(scores.expand(2, 4, 4), x.expand(2, 4, 6)), x @ y, y @ y]


@pytest.mark.parametrize("function", [elementwise, reductions, moves, products], ids=lambda each: each.__name__)
def test_operators_and_their_gradients(function, device):
    arguments = [torch.randn(shape, device=device, requires_grad=True) for shape in [(4, 6), (6,)]]
    actual, expected = step(compiled(function), arguments), step(function, arguments)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert left() <= {"slice_backward", "select_backward"}
    assert "kernel:" in tw.torch.report()


def test_types_promote_as_in_pytorch(device):
    def function(whole, small, half, flags):
        wide = torch.tensor(0.1, dtype=torch.float64)
        return [
            *(whole / 3, whole * 0.5, small + whole, small * 100, small.sum(), flags.sum(1), whole > 1.5, whole**2),
            *(half * wide, half + whole, half.float().mean(), half == 0.1, (half * 9).int(), flags.any(0)),
            *(whole.argmax(1), half.argmin(), whole + torch.arange(3, device=device), torch.logical_and(whole, half)),
        ]

    whole = torch.tensor([[0, 2, -7], [5, 5, 1]], dtype=torch.int32, device=device)
    half = torch.tensor([[0.1, -0.25, 3], [1, 0, 0.5]], dtype=torch.bfloat16, device=device)
    arguments = (whole, whole.to(torch.int8), half, whole > 0)
    torch.testing.assert_close(compiled(function)(*arguments), function(*arguments))
    assert left() == set()


def test_results_have_the_layouts_and_aliases_of_eager(device):
    def function(x):
        y = x.permute(2, 0, 1) * 2
        x.add_(1)
        return y, y[1], y.contiguous(), y.clone(), x.transpose(0, 1)

    x = torch.randn(2, 3, 4, device=device)
    mine, theirs = x.clone(), x.clone()
    actual = compiled(function)(mine)
    torch.testing.assert_close((mine, *actual), (theirs, *function(theirs)), check_stride=True)
    assert actual[1].data_ptr() == actual[0][1].data_ptr()
    assert actual[3].data_ptr() != actual[0].data_ptr()


def encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, activation="gelu", batch_first=True, norm_first=True)
    return nn.Sequential(nn.Embedding(9, 16), layer), torch.randint(9, (2, 5))


def convolutional():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [
        nn.Conv2d(8, 8, 3, stride=2, groups=2),
        nn.GroupNorm(2, 8),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(8, 3),
    ]
    return nn.Sequential(*layers), torch.randn(3, 3, 12, 12)


@pytest.mark.parametrize("make", [encoder, convolutional])
@pytest.mark.parametrize("is_training", [False, True])
def test_models(make, is_training, device):
    model, x = (each.to(device) for each in make())
    twin = copy.deepcopy(model.train(is_training))
    with torch.set_grad_enabled(is_training):
        actual = step(compiled(model), [x], list(model.parameters()))
        torch.testing.assert_close(actual, step(twin, [x], list(twin.parameters())), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert not left() & {"addmm", "mm", "convolution", "gelu", "relu", "native_layer_norm"}


def test_attention_joins_a_kernel_when_no_gradient_is_needed():
    def function(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3) + 1

    arguments = torch.randn(3, 2, 2, 7, 8).unbind()
    torch.testing.assert_close(compiled(function)(*arguments), function(*arguments))
    assert "kernel: _scaled_dot_product_flash_attention_for_cpu add" in tw.torch.report()


def test_a_perceptron_is_a_kernel_a_layer_with_nothing_left(device):
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)).to(device)
    x = torch.randn(2, 3, 8, device=device)
    with torch.no_grad():
        torch.testing.assert_close(compiled(model)(x), model(x))
    assert tw.torch.report() == (
        "inference graph: operators fused 3, kernels 2, left to PyTorch 0\n  kernel: addmm gelu\n  kernel: addmm"
    )


def test_what_is_left_runs_in_pytorch_and_is_reported(device, caplog):
    def function(x):
        z = torch.complex(x, x * 2) * 1j
        return (x * 2).sort().values + z.real + functional.dropout(x, 0.5).exp() + torch.rand_like(x)

    x = torch.randn(50, device=device)
    function_compiled = compiled(function)
    function_compiled(x)
    report = tw.torch.report()
    for line in ("sort.default: the operator library has nothing", "mul.Tensor: kernels take no torch.complex64"):
        assert f"left: 1 x aten.{line}" in report
        assert line in caplog.text
    assert "aten.rand_like.default: it draws random numbers" in report
    outcomes = []
    for each in (function_compiled, function):
        torch.manual_seed(1)
        outcomes.append(each(x))
    torch.testing.assert_close(*outcomes)


def test_sizes_that_vary_and_operators_of_ones_own(device):
    layer = tw.torch.op(WORKLOADS, "dense_gelu")

    def function(x, w, b):
        return (layer(x * 2, w, b).softmax(1) / x.shape[0]).flatten()[1:]

    function_compiled = compiled(function, dynamic=True)
    for rows in (2, 7, 2):
        arguments = [torch.randn(shape, device=device, requires_grad=True) for shape in [(rows, 3), (3, 5), (5,)]]
        torch.testing.assert_close(step(function_compiled, arguments), step(function, arguments))
    assert tw.torch.report().count("forward graph") == 2


def test_shapes_that_depend_on_data(device):
    def function(x):
        return (x * 2)[x > 0].exp().sum() + 1

    x = torch.randn(9, device=device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.testing.assert_close(compiled(function)(x), function(x))
    assert "aten.exp.default: a shape or a number depends on data" in tw.torch.report()


def test_an_index_out_of_range_is_an_error():
    lookup = compiled(lambda indices, table: functional.embedding(indices, table) * 2)
    with pytest.raises(tw.Error) as caught:
        lookup(torch.tensor([0, -1]), torch.ones(3, 2))
    assert caught.value.code == "index"


def test_options_of_other_backends_are_refused():
    with pytest.raises(Exception, match="takes no 'mode'"):
        compiled(torch.sin, mode="max-autotune")(torch.ones(1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_scalar_is_not_rounded_to_a_half(dtype, device):
    x = torch.linspace(1, 2, 100, device=device).to(dtype) / 1024
    scale = compiled(lambda x, s: x * s)
    for s in 1e5, 2e5, 0.998, torch.tensor(70000.0):
        assert torch.equal(scale(x, s), x * s)


def test_any_and_all_of_bytes_are_0_or_1():
    x = torch.tensor([2, 3], dtype=torch.uint8)
    assert [int(each) for each in compiled(lambda x: (x.any(), x.all()))(x)] == [1, 1]


def test_threads_call_at_new_sizes():
    total = compiled(lambda x: (x * 2).sum(0) / x.shape[0], dynamic=True)
    total(torch.ones(3, 4))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda rows: total(torch.ones(rows, 4))[0].item(), range(5, 17))) == pytest.approx(
            [2] * 12
        )


def test_a_shape_that_depends_on_data_among_symbolic_ones():
    def function(x):
        return (x * 2).nonzero().sum() + x.shape[0]

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fused = compiled(function, dynamic=True)
        assert [fused(torch.arange(n)) for n in (4, 7)] == [function(torch.arange(n)) for n in (4, 7)]


def test_gradients_that_are_only_implied():
    x, square = torch.ones(3, requires_grad=True), compiled(lambda x: x * x)
    assert torch.autograd.grad(square(x).sgn().sum(), x)[0].tolist() == [0, 0, 0]
    assert torch.autograd.grad(square(x), x, torch._neg_view(torch.ones(3)))[0].tolist() == [-2, -2, -2]


def test_a_long_chain_of_views():
    def function(x):
        x = x * 2
        for _ in range(401):
            x = x.t()
        return x + 1

    x = torch.rand(2, 3)
    assert torch.equal(compiled(function)(x), function(x))
