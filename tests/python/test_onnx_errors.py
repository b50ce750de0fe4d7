"""Bad models and bad inputs get an error that says what is wrong."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_graphs import Graph, convolutional, transformer

import tilewright as tw


def failure(action, *arguments):
    with pytest.raises(tw.Error) as caught:
        action(*arguments)
    return caught.value.code, caught.value.message


def test_all_that_is_unsupported_is_in_one_error():
    g = Graph()
    x = g.NonZero(g.input("x", g.normal(1, 1, 4, 4)))
    x = g.Resize(g.Cast(x, to=onnx.TensorProto.STRING), "", g.normal(4), antialias=1)
    code, message = failure(tw.onnx.load, g.model(g.Relu(g.Mine(x, domain="own"), leak=1)))
    assert code == "unsupported"
    for words in ("NonZero", "own.Mine", "the type string", "antialias=1 in Resize", "the attribute leak of Relu"):
        assert words in message


def test_a_file_that_is_cut_anywhere():
    g = Graph()
    proto = g.model(g.Add(g.input("x", g.normal(3)), g.normal(3)))
    del proto.opset_import[1:]
    whole = proto.SerializeToString()
    assert {failure(tw.onnx.load, whole[:length])[0] for length in range(len(whole))} == {"syntax"}


def test_corrupt_bytes_run_or_are_refused():
    g = Graph()
    x = g.Conv(g.input("x", g.normal(1, 2, 5, 5)), g.normal(2, 2, 1, 1), pads=[1] * 4, strides=[2, 1])
    x = g.Slice(g.Transpose(g.Reshape(x, [2, -1]), perm=[1, 0]), [1], [9], [0])
    whole = g.model(g.Softmax(g.Concat(x, x, axis=1), axis=0)).SerializeToString()
    codes = set()
    for position in range(len(whole)):
        changed = bytearray(whole)
        changed[position] ^= 1 << position % 8
        try:
            tw.onnx.load(bytes(changed), "interp").run(g.feeds)
        except tw.Error as error:
            codes.add(error.code)
    assert {"syntax", "name", "shape", "unsupported"} <= codes
    assert "internal" not in codes


def test_a_cycle():
    g = Graph()
    code, message = failure(tw.onnx.load, g.model(g.Neg(g.Neg("t1_0"))))
    assert (code, "form a cycle" in message) == ("name", True)


def test_graphs_that_are_nested_too_deep():
    def field(number, data):
        length, prefix = len(data), bytearray([number << 3 | 2])
        while length > 127:
            prefix.append(length & 127 | 128)
            length >>= 7
        return bytes([*prefix, length]) + data

    graph = b""
    for _ in range(3000):
        graph = field(1, field(5, field(6, graph)))
    assert failure(tw.onnx.load, field(7, graph) + field(8, b"\x10\x14"))[0] == "limit"


@pytest.mark.parametrize("callee", [lambda level: level, lambda level: level - 1], ids=["recursive", "exponential"])
@pytest.mark.slow
def test_functions_without_end(callee):
    def function(level):
        calls = [helper.make_node(f"F{callee(level)}", [a], [b], domain="own") for a, b in ("ab", "bc")]
        nodes = calls if level else [helper.make_node("Neg", ["a"], ["c"])]
        return helper.make_function("own", f"F{level}", ["a"], ["c"], nodes, [helper.make_opsetid("", 20)])

    g = Graph()
    proto = g.model(g.F40(g.input("x", g.normal(1)), domain="own"), functions=[function(level) for level in range(41)])
    assert failure(tw.onnx.load, proto)[0] == "limit"


@pytest.mark.parametrize("location", ["../data", "{outside}/data", "link", "below/../../data", "absent/../link"])
def test_external_data_outside_the_folder(location, tmp_path):
    (tmp_path / "model" / "below").mkdir(parents=True)
    (tmp_path / "data").write_bytes(bytes(12))
    (tmp_path / "model" / "link").symlink_to(tmp_path / "data")
    g = Graph()
    proto = g.model(g.Neg(g.normal(3)))
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location.format(outside=tmp_path))
    (tmp_path / "model" / "m.onnx").write_bytes(proto.SerializeToString())
    code, message = failure(tw.onnx.load, tmp_path / "model" / "m.onnx")
    assert (code, "external data" in message) == ("io", True)


def test_a_file_that_is_rewritten_after_loading(tmp_path):
    proto, feeds = convolutional()
    onnx.save(proto, tmp_path / "m.onnx")
    model = tw.onnx.load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(b"other")
    code, message = failure(model.run, feeds)
    assert (code, "has changed" in message) == ("io", True)


@pytest.mark.parametrize(
    ("feeds", "code", "words"),
    [
        ({}, "name", "needs the input 'ids'"),
        ({"id": np.ones((1, 1), np.int64)}, "name", "has no input 'id'"),
        ({"ids": np.ones((1, 1), np.int32)}, "type", "must be i64[batch, length], and is i32[1, 1]"),
        ({"ids": np.ones(3, np.int64)}, "shape", "and is i64[3]"),
        ({"ids": np.full((1, 2), 50)}, "index", "in the kernel of Gather"),
        ([np.ones((1, 1), np.int64)], "type", "a dict"),
    ],
)
def test_wrong_inputs(feeds, code, words):
    found, message = failure(tw.onnx.load(transformer(1)[0]).run, feeds)
    assert (found, words in message) == (code, True), message


def test_a_named_dimension_has_one_extent_and_a_mismatch_names_its_node():
    g = Graph()
    x = g.Add(g.input("a", g.normal(2), ["n"]), g.input("b", g.normal(2), ["n"]))
    model = tw.onnx.load(g.model(g.MatMul(x, g.normal(3, 3), name="last")))
    assert "where 'a' makes n 2" in failure(model.run, {"a": g.normal(2), "b": g.normal(3)})[1]
    assert failure(model.run, g.feeds) == (
        "shape",
        "in MatMul 'last': matmul cannot multiply the shapes [2] and [3, 3]",
    )
