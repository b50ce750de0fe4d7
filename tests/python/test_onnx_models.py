"""Whole graphs: their answers on each target, what is fused and shared, and the command."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_graphs import Graph, assert_matches, convolutional, transformer

import tilewright as tw


def operators(step):
    return " ".join(node.split()[0] for node in step.nodes)


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3", "interp", "opencl", "cuda:sm_80+sim"])
@pytest.mark.parametrize("make", [lambda: transformer(2), convolutional], ids=["transformer", "convolutional"])
def test_it_matches_onnx_runtime(make, target, targets):
    proto, feeds = make()
    assert_matches(proto, feeds, tw.onnx.load(proto, targets.named(target)))


def test_each_shape_has_its_plan_from_any_thread():
    proto, _ = transformer(1)
    model = tw.onnx.load(proto)
    shapes = [(1, 1), (3, 17), (1, 70)] * 3
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda shape: assert_matches(proto, {"ids": np.full(shape, -7)}, model), shapes))


@pytest.mark.slow
def test_layers_are_fused_and_share_their_kernels_and_memory():
    few, many = (tw.onnx.load(proto).profile(feeds) for proto, feeds in (transformer(2), transformer(20)))
    assert len(many.steps) == 1 + 5 * 20
    assert len({step.kernel for step in many.steps}) == len({step.kernel for step in few.steps}) == 6
    assert many.arena_bytes == few.arena_bytes
    assert operators(many.steps[2]).count("MatMul") == 2
    assert operators(many.steps[4]) == "MatMul Add Gelu"


def test_constants_are_folded_and_twins_are_computed_once():
    g = Graph()
    x = g.input("x", g.normal(5, 8))
    weights = g.Sqrt(g.Abs(g.normal(8, 8)))
    proto = g.model(g.Add(g.MatMul(x, weights), g.MatMul(x, weights)))
    assert [operators(step) for step in tw.onnx.load(proto).profile(g.feeds).steps] == ["MatMul Add"]
    assert_matches(proto, g.feeds)


def test_outputs_that_are_inputs_constants_or_each_other():
    g = Graph()
    x = g.input("x", g.normal(3, 4))
    y = g.Relu(x)
    assert_matches(g.model(x, y, g.Identity(y), g.constant(g.normal(2)), g.Shape(x), g.Neg(y)), g.feeds)


def test_values_that_decide_a_shape_or_a_branch():
    g = Graph()
    x = g.Reshape(g.input("x", g.normal(12)), g.input("shape", np.array([3, 4])))

    def branch(operator):
        output = helper.make_tensor_value_info(operator, onnx.TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(operator, [x], [operator])], operator, [], [output])

    proto = g.model(g.If(g.input("flag", np.array(True)), then_branch=branch("Neg"), else_branch=branch("Transpose")))
    model = tw.onnx.load(proto)
    for shape, flag in [([3, 4], True), ([6, 2], True), ([6, 2], False), ([3, 4], True)]:
        assert_matches(proto, {"x": g.normal(12), "shape": np.array(shape), "flag": np.array(flag)}, model)


def test_a_constant_index_into_a_padded_convolution():
    g = Graph()
    x = g.Conv(g.input("x", g.normal(17, 2, 1, 8)), g.normal(1, 2, 3, 3), pads=[1] * 4)
    assert_matches(g.model(g.Gather(x, [-1], axis=3)), g.feeds)


@pytest.mark.slow
def test_a_long_loop_with_a_condition_and_a_collection():
    def ports(*names):
        kinds = {"turn": onnx.TensorProto.INT64, "goes": onnx.TensorProto.BOOL, "again": onnx.TensorProto.BOOL}
        return [helper.make_tensor_value_info(name, kinds.get(name, onnx.TensorProto.FLOAT), None) for name in names]

    g = Graph()
    x, one, end = g.input("x", g.normal(4)), g.constant(np.float32(1)), g.constant(np.float32(1500))
    steps = [("Add", ["count", one], "next"), ("Less", ["next", end], "again"), ("Mul", ["next", x], "row")]
    nodes = [helper.make_node(operator, inputs, [output]) for operator, inputs, output in steps]
    body = helper.make_graph(nodes, "body", ports("turn", "goes", "count"), ports("again", "next", "row"))
    _, rows = g.Loop("", np.array(True), np.float32(0), body=body, outputs=2)
    want = np.arange(1, 1501, dtype=np.float32)[:, None] * g.feeds["x"]
    np.testing.assert_array_equal(tw.onnx.load(g.model(rows)).run(g.feeds)[rows], want)


@pytest.mark.parametrize(("width", "scale", "size"), [(14, None, 18), (20, None, 44), (10, 0.7, None), (20, 1.1, None)])
def test_resizing_picks_the_pixels_that_were_meant(width, scale, size):
    g = Graph()
    amounts = [np.float32([1, scale])] if scale else ["", [1, size]]
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    assert_matches(g.model(g.Resize(g.input("x", g.normal(1, width)), "", *amounts, **settings)), g.feeds)


@pytest.mark.parametrize(
    ("taps", "settings"),
    [
        ((4, 4), {"strides": [2, 2], "pads": [1] * 4}),
        ((3, 2), {"strides": [2, 3], "pads": [0, 1, 2, 0], "output_padding": [1, 2]}),
        ((1, 5), {"strides": [3, 1], "group": 2}),
        ((2, 2), {"strides": [2, 2], "group": 6}),
        ((3, 3), {"strides": [2, 2], "dilations": [2, 1]}),
    ],
)
def test_a_transposed_convolution_with_strides(taps, settings):
    g = Graph()
    y = g.ConvTranspose(g.input("x", g.normal(2, 6, 7, 9)), g.normal(6, 5, *taps), **settings)
    assert_matches(g.model(y), g.feeds)


@pytest.mark.parametrize("zero_points", [(), (np.uint8(255), np.int8(-128))], ids=["none", "extreme"])
def test_a_quantised_product_is_exact(zero_points):
    g = Graph()
    x, w = g.random.integers(0, 256, (19, 301), np.uint8), g.random.integers(-128, 128, (301, 70), np.int8)
    (got,) = tw.onnx.load(g.model(g.MatMulInteger(g.input("x", x), w, *zero_points))).run(g.feeds).values()
    left, right = (each.astype(np.int32) - zero for each, zero in zip((x, w), zero_points or (0, 0), strict=True))
    np.testing.assert_array_equal(got, left @ right, strict=True)


def test_an_input_with_a_default():
    g = Graph()
    proto = g.model(g.Mul(g.input("x", g.normal(3)), g.input(g.constant(g.normal(3)), g.normal(3))))
    model = tw.onnx.load(proto)
    assert [port.required for port in model.inputs] == [True, False]
    for feeds in ({"x": g.feeds["x"]}, g.feeds):
        assert_matches(proto, feeds, model)


def test_a_function_with_attributes():
    node = helper.make_node("LeakyRelu", ["a"], ["b"])
    node.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    node.attribute[0].ref_attr_name = "slope"
    default = [helper.make_attribute("slope", 0.5)]
    function = helper.make_function("own", "F", ["a"], ["b"], [node], [helper.make_opsetid("", 20)], [], default)
    g = Graph()
    x = g.input("x", np.float32([-8, 1]))
    model = tw.onnx.load(g.model(g.F(x, domain="own"), g.F(x, domain="own", slope=0.25), functions=[function]))
    assert [each.tolist() for each in model.run(g.feeds).values()] == [[-4, 1], [-2, 1]]


def test_external_data_and_any_layout_of_an_input(tmp_path):
    proto, feeds = convolutional()
    onnx.save(convolutional()[0], tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    model = tw.onnx.load(tmp_path / "m.onnx")
    assert_matches(proto, {"images": np.asfortranarray(feeds["images"])}, pickle.loads(pickle.dumps(model)))


@pytest.mark.slow
def test_the_command(command):
    proto, feeds = transformer(2)
    onnx.save(proto, "m.onnx")
    np.save("ids.npy", feeds["ids"])
    output = f"{proto.graph.output[0].name}=y.npy"
    run = command.json("run", "m.onnx", "--input", "ids=ids.npy", "--output", output, "--verify", "--profile")
    assert (run["verified"], len(run["profile"])) == (True, 11)
    np.testing.assert_array_equal(np.load("y.npy"), *tw.onnx.load(proto).run(feeds).values())
    sized = "m.onnx", "--size", "batch=2,length=5"
    assert command.json("run", *sized, "--target", "opencl", "--verify")["verified"]
    assert {each["kernel"] for each in command.json("check", *sized, "--target", "cuda:sm_90")["launches"]} == {
        *range(6)
    }
    assert len(re.findall(r"^# kernel \d", command.schedule(*sized), re.MULTILINE)) == 6
    assert "--size length=" in command.error("run", "m.onnx", "--size", "batch=2")["hint"]
    assert command.error("run", *sized, "--input", "ids=ids.npy")["code"] == "shape"
    assert command.error("run", *sized, "--kernel", "k", status=2)["code"] == "syntax"


def test_tuning_goes_to_the_dearest_kernel(command):
    g = Graph()
    proto = g.model(g.MatMul(g.input("x", g.normal(256, 512)), g.normal(512, 256)), g.Neg(g.input("y", g.normal(2))))
    model = tw.onnx.load(proto, records="records")
    tuning = model.tune(g.feeds, trials=3, progress=False)
    (kernel,) = tuning.kernels
    assert (operators(model.profile(g.feeds).steps[kernel]), tuning.kernels[kernel].trials) == ("MatMul", 3)
    assert_matches(proto, g.feeds, model)
    Path("m.onnx").write_bytes(proto.SerializeToString())
    assert b'"trials": 2' in command.run("tune", "m.onnx", "--trials", "2", "--json").stdout
