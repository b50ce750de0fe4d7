"""Input past each stated limit is refused at once, and input below it is taken, in little time and memory."""

import resource
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

pytestmark = pytest.mark.skipif("libasan" in Path("/proc/self/maps").read_text(), reason="ASan maps terabytes")

COPY = "kernel f(X: f32[N]) -> Y { Y[i] = X[i] }"


def computing(value, before=""):
    return f"{before}\nkernel f(X: f32[N]) -> Y {{ Y[i] = {value} }}"


def updating(statements):
    return f"kernel f(inout X: f32[N]) {{\n{statements}\n}}"


def names(count, form="a{}"):
    return ", ".join(map(form.format, range(count)))


def functions(count, body):
    return "fn g0(x) = x + 1\n" + "\n".join(f"fn g{n + 1}(x) = {body.format(f'g{n}')}" for n in range(count))


SOURCES = {
    "a file": lambda: COPY + "\n" * 2**20,
    "a name": lambda: COPY.replace("X", "X" * 1025),
    "brackets": lambda: computing("(" * 400_000 + "X[i]" + ")" * 400_000),
    "loops": lambda: updating(f"for {names(50_000, 'k{} < 2')} {{ X[0] = 1 }}"),
    "branches": lambda: updating("if X[0] > 0 { X[0] = 1 } else " * 30_000 + "{ X[0] = 2 }"),
    "operands": lambda: computing("-" * 900_000 + "X[i]"),
    "calls": lambda: computing("g20000(X[i])", functions(20_000, "{}(x)")),
    "a chain": lambda: computing("X[i]" + " + X[i]" * 140_000),
    "operations": lambda: computing("g60(X[i])", functions(60, "{0}(x) + {0}(x + 1)")),
    "dimensions": lambda: f"kernel f(inout X: f32[{'1, ' * 300_000}N]) {{}}",
    "indices": lambda: computing(f"sum[{names(60_000, 'k{} < 2')}](X[i])"),
    "parameters": lambda: f"kernel f({names(60_000, 'a{}: f32')}, inout X: f32[N]) {{}}",
    "statements": lambda: updating("X[0] = 1\n" * 100_000),
    "a size": lambda: computing("X[i]").replace("Y[i]", "Y[i, j < N * N * N * 10 ** 18]"),
}

SCHEDULES = {
    "its length": lambda: "parallel Y.i\n" * 10**6,
    "holes": lambda: "".join(f"choose h{n} from 1 2\n" for n in range(5000)),
    "values": lambda: f"choose h from {' '.join(map(str, range(1, 100_000)))}\n",
}


def stages(form, count):
    lines = "\n".join(form.format(n=n, next=n + 1) for n in range(count))
    return f"kernel f(X: f32[N, N]) -> T{count} {{\nT0[i, j] = X[i, j]\n{lines}\n}}"


LONG_SOURCES = {
    "maps": lambda: stages("T{next}[i, j] = T{n}[i, j] * 1.5 + {n}", 5000),
    "norms": lambda: stages("S{n}[i] = sum[j](T{n}[i, j])\nT{next}[i, j] = T{n}[i, j] - S{n}[i]", 2500),
    "scans": lambda: updating("for 1 <= i < N { X[i] += X[i - 1] }\n" * 2500),
}


def within_bounds(seconds=1):
    """Processor time, which other work on the machine does not lengthen."""
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))


def code_of(command, *arguments):
    return command.error(*arguments, preexec_fn=within_bounds)["code"]


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_source(command, make):
    Path("k.tw").write_text(make())
    assert code_of(command, "check", "k.tw", "--size=N=4") == "limit"


@pytest.mark.parametrize("make", LONG_SOURCES.values(), ids=LONG_SOURCES)
def test_a_long_kernel_is_scheduled(command, make):
    """A pass whose time is the square of the length takes minutes on these."""
    Path("k.tw").write_text(make())
    assert command.json("check", "k.tw", "--size=N=128", preexec_fn=lambda: within_bounds(30))["launches"]


@pytest.mark.parametrize("make", SCHEDULES.values(), ids=SCHEDULES)
def test_a_schedule(command, make):
    Path("k.tw").write_text(COPY)
    Path("steps").write_text(make())
    assert code_of(command, "check", "k.tw", "--size=N=4", "--schedule=steps") == "limit"


@pytest.mark.parametrize("option", ["--schedule", "--target"])
def test_a_file_with_no_end(command, option):
    Path("k.tw").write_text(COPY)
    Path("endless.json").symlink_to("/dev/zero")
    assert code_of(command, "check", "k.tw", "--size=N=4", f"{option}=endless.json") == "limit"


def test_arrays(command):
    Path("k.tw").write_text(COPY)
    Path("header.npy").write_bytes(b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**32 - 1))
    with open("shape.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**62,)})
    assert {code_of(command, "run", "k.tw", f"--input=X={name}.npy") for name in ("header", "shape")} == {"limit"}
    assert code_of(command, "run", "k.tw", f"--size=N={10**9}") == "resources"


def calling_functions(depth, calls):
    """Each function calls the one before."""
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]

    def nodes(level):
        values = ["x", *names(calls - 1).split(", ")[: calls - 1], "y"]
        kind, domain = (f"f{level - 1}", "own") if level else ("Neg", "")
        return [helper.make_node(kind, [values[n]], [values[n + 1]], domain=domain) for n in range(calls)]

    defined = [helper.make_function("own", f"f{n}", ["x"], ["y"], nodes(n), opsets) for n in range(depth)]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    return helper.make_model(helper.make_graph(nodes(depth), "g", [x], [y]), functions=defined, opset_imports=opsets)


@pytest.mark.parametrize(("depth", "calls"), [(5000, 1), (50, 2)], ids=["nested functions", "nodes"])
def test_a_model(command, depth, calls):
    onnx.save(calling_functions(depth, calls), "m.onnx")
    assert code_of(command, "check", "m.onnx") == "limit"
