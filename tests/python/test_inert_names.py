"""No name that a user chooses means anything in what Tilewright generates."""

import json
import platform
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from exported import run_tool
from onnx import helper
from onnx_graphs import Graph
from surface import ROOT

import tilewright as tw

BASELINE = "cpu:x86-64" if platform.machine() == "x86_64" else "cpu:aarch64"
ODD = "a*/ /*\"'`$(x) ${y} {0} %n <b>&amp;]]> --> #error ??/ é\u202e\\"
ODD_LINES = f"{ODD}\n#error injected\r\n{ODD}"
DOUBLE = "kernel double(X: f32[N]) -> Y { Y[i] = 2 * X[i] }"

FOREIGN = """
    int float class this asm typedef restrict __restrict__ __device__ __global __kernel local half float4 main errno
    NULL NAN INFINITY M_PI __LINE__ __VA_ARGS__ _Pragma defined linux threadIdx define ptr label undef _ __ x_ _x x__
    größe gru00f6u00dfe 变量
""".split()  # noqa: SIM905
FOREIGN += ["n" * 1000 + "a", "n" * 1000 + "b"]
RESERVED = """
    fn kernel inout size var for if else and or not true false inf nan sum prod min max argmin argmax
    bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64
""".split()  # noqa: SIM905

# They have tensor cores, reductions across threads, real functions, atomics and a checked subscript.
PRODUCT = "A: f16[64, 64]", "Y[i, j] = f16(sum[k](A[i, k] * A[k, j]) + {})"
NORM = "A: f16[64, 64]", "Top[i] = max[j](A[i, j]); Y[i, j] = tanh(f32(A[i, j] - Top[i])) + {}"
SCATTER = "A: f16[64, 64]", "Y[k < 4] = 0.0; for i < 64, j < 64 {{ Y[i32(A[i, j])] += {} }}"
A = (np.arange(64 * 64).reshape(64, 64) % 3).astype(np.float16)


def with_scalars(kernel, names):
    parameters, body = kernel
    scalars = "".join(f", {name}: f32" for name in names)
    return f"kernel f({parameters}{scalars}) -> Y {{ {body.format('(' + ' + '.join(names) + ')')} }}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "kernel"),
    [
        ("cpu", NORM),
        *(("cuda:sm_90a", kernel) for kernel in (PRODUCT, NORM, SCATTER)),
        ("opencl", NORM),
        ("opencl-gpu", NORM),
        ("opencl-gpu", SCATTER),
        ("ascend:910+sim", NORM),
    ],
)
def test_every_word_of_a_generated_source_is_a_fine_name(target, kernel, command, targets):
    """A parameter is in scope throughout its function, so it would hide whatever else had its name."""
    target = targets.named(target)
    Path("plain.tw").write_text(with_scalars(kernel, ["s"]))
    source = command.text("emit", "plain.tw", "--target", target, "--stage", "source")
    words = set(re.findall(r"\b[A-Za-z_]\w*", re.sub(r'//.*|"(?:\\.|[^"])*"', "", source)))
    temporaries = {word for word in words if re.fullmatch(r"(t|.*_)\d\d+", word)}
    names = sorted((words | set(FOREIGN)) - temporaries - {*RESERVED, *re.findall(r"\w+", " ".join(kernel)), "f"})
    assert len(names) > len(FOREIGN) + 20
    text = with_scalars(kernel, names)
    if target.startswith("cuda"):
        Path("named.tw").write_text(text)
        assert command.json("check", "named.tw", "--target", target)["launches"]
    else:
        got, want = (tw.compile(text, target=each)(A, *range(len(names))) for each in (target, "interp"))
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda:sm_80"])
def test_names_in_a_schedule(target, command):
    Path("f.tw").write_text("kernel main(int: f32[64, 64]) -> void { void[this, größe] = 2 * int[this, größe] }")
    Path("steps").write_bytes(
        b"split void.this by 16 as if\nparallel if\nsplit void.this by 8 as 9\nsplit void.this by 4 as \xff\xf0\n"
        b"cache_read void.int as __shared__\ncache_write void as NULL\n"
    )
    verb = ["check"] if target.startswith("cuda") else ["run", "--verify"]
    report = command.json(*verb, "f.tw", "--schedule", "steps", "--target", target)
    assert report.get("verified") or report["launches"]


@pytest.mark.parametrize("name", ['a"', "a\\", "a;b", "a{0}", "a[0]", "a=b", "a*/", "a\x7f"])
def test_a_schedule_makes_only_plain_names(name):
    with pytest.raises(tw.Error, match="only letters, digits and"):
        tw.compile(DOUBLE, schedule=f"split Y.i by 2 as {name}")(np.ones(4, np.float32))


def compile_header(path):
    assert "\n#error" not in Path(path).read_text()
    for language in ("-xc", "-std=c99"), ("-xc++", "-std=c++11"):
        run_tool("cc", *language, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", path)


@pytest.mark.slow
def test_names_in_a_model(command):
    call = helper.make_node(ODD_LINES.replace(" ", ""), [ODD_LINES], [f"out{ODD_LINES}"], ODD_LINES, domain="own")
    body = [helper.make_node("Neg", [ODD], [f"y{ODD}"], ODD_LINES)]
    function = helper.make_function("own", call.op_type, [ODD], [f"y{ODD}"], body, [helper.make_opsetid("", 20)])
    graph = Graph()
    graph.input(ODD_LINES, np.float32([1, 2]), [ODD])
    graph.input(f"default{ODD_LINES}", np.float32([3]))
    graph.constant(np.float32([3]))
    graph.initializers[0].name = f"default{ODD_LINES}"
    graph.nodes.append(call)
    Path("MODEL.ONNX").write_bytes(graph.model(*call.output, functions=[function]).SerializeToString())
    assert tw.onnx.load("MODEL.ONNX").run(graph.feeds)[call.output[0]].tolist() == [-1, -2]

    options = "MODEL.ONNX", "--size", f"{ODD}=2"
    assert command.json("check", *options, "--target", "cuda:sm_80")["launches"]
    for target in "cpu", "cuda:sm_80", "opencl", "ascend:910":
        source = command.text("emit", *options, "--target", target, "--stage", "source")
        assert not re.search(r"(^|\r)#error injected|\A.*(\\|\?\?/)$", source, re.MULTILINE)
    command.run("build", *options, "-o", "out", "--target", BASELINE)
    compile_header("out/MODEL.h")
    assert re.search(r"/\* The values of the input 'defaulta.*' are built in. \*/", Path("out/MODEL.h").read_text())


@pytest.mark.slow
def test_names_of_files_and_targets(command):
    name = ODD_LINES.replace("/", "")
    (cpu,) = [device for device in command.json("devices")["devices"] if device["target"] == "cpu"]
    Path(f"{name}.json").write_text(json.dumps(cpu | {"name": ODD_LINES}))
    Path(f"{name}.tw").write_text(DOUBLE.replace("double", "größe"))
    options = f"{name}.tw", "--size", "N=8", "--target", f"{name}.json"

    assert command.json("run", *options)["target"] == f"{name}.json"
    assert "injected" not in command.text("emit", *options, "--stage", "source")
    compile_header(command.json("build", *options, "-o", "out")["files"][0])
    command.run("tune", *options, "--trials", "1", "--records", "records", "--plot", "PLOT.SVG")
    assert {each.tag.split("}")[1] for each in ElementTree.parse("PLOT.SVG").iter()} == {
        *("svg", "rect", "text", "path", "circle")
    }
    (line,) = command.text("records", "export", "--records", "records").splitlines()
    assert "injected" in json.loads(line)["device"]

    graph = tw.Graph(f"{name}.json")
    graph.bind(ODD, np.ones(8, np.float32))
    graph.task(tw.compile(DOUBLE), ODD, out="y", name=ODD)
    assert {ODD, f"{name}.json"} <= {
        event.get("args", event)["name"] for event in json.loads(graph.profile().trace)["traceEvents"]
    }
    assert not re.search("injected|amp|é", re.sub(r'"(?:[^"\\]|\\.)*"', "", graph.dot()))


@pytest.mark.parametrize(
    ("library", "kernel"),
    [("INT32", "MAX"), ("SIZE", "MAX"), ("TILEWRIGHT", "ERROR_TYPE"), ("int8", "t"), ("static", "assert")],
)
def test_a_function_cannot_take_a_name_that_its_header_uses(library, kernel, command):
    Path("f.tw").write_text(DOUBLE.replace("double", kernel))
    error = command.error("build", "f.tw", "--size", "N=1", "-o", "out", "--name", library, "--target", BASELINE)
    assert (error["code"], "--name" in error["hint"]) == ("name", True)


def test_a_function_may_have_a_name_of_the_librarys_runtime(command):
    Path("tilewright.tw").write_text("\n".join(DOUBLE.replace("double", name) for name in ("enter", "tables")))
    command.run("build", "tilewright.tw", "--size", "N=1", "-o", ".", "--target", BASELINE)
    Path("main.c").write_text("""#include "tilewright.h"
        int main(void) {
          float x = 1, y, z;
          return tilewright_enter(0, &x, &y) || tilewright_tables(0, &y, &z) || z != 4;
        }""")
    for library in "libtilewright.a", "./libtilewright.so":
        run_tool("cc", "main.c", library)
        run_tool("env", "LD_LIBRARY_PATH=.", "./a.out")


def configure(command, name):
    Path(f"{name}.tw").write_text(DOUBLE)
    Path(f"{name}.schedule").write_text("unroll Y.i by 2")
    Path("CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.20)
        project(odd NONE)
        add_executable(Tilewright::command IMPORTED)
        set_target_properties(Tilewright::command PROPERTIES IMPORTED_LOCATION [[{command.path}]])
        include([[{ROOT}/cmake/TilewrightAddLibrary.cmake]])
        tilewright_add_library(own [[{name}.tw]] --size N=4 --schedule [[{name}.schedule]] --target {BASELINE})""")
    run_tool("cmake", "-G", "Ninja", "-B", "build")


@pytest.mark.slow
def test_names_of_files_in_cmake(command):
    configure(command, "a b'\"`x` $y ${z} #&é")
    run_tool("cmake", "--build", "build", "--target", "own_tilewright")
    assert "int own_double(" in Path("build/own.tilewright/own.h").read_text()
    with pytest.raises(AssertionError, match="would be expanded"):
        configure(command, "$(x)")
