"""Code for processors that this machine may not be."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from known_kernels import Problem

CLANG = ("clang-19", "--target=aarch64-linux-gnu")


def tool(*arguments, **options):
    # A sanitizer that is preloaded for Tilewright has no business in other programs.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    return subprocess.run(arguments, stdout=subprocess.PIPE, env=environment, check=True, **options).stdout


@pytest.mark.parametrize(
    ("target", "used", "unused"),
    [
        ("cpu:x86-64", r"mulps\s.*%xmm", r"%[yz]mm|fmadd"),
        ("cpu:x86-64-v3", r"vfmadd\d+ps\s.*%ymm", r"%zmm"),
        ("cpu:x86-64-v4", r"vfmadd\d+ps\s.*%zmm", r"vmulps"),
        ("cpu:aarch64", r"fmla\s+v\d+\.4s", r"fmul"),
    ],
)
def test_a_product_uses_the_widest_multiply_add_of_its_target(command, target, used, unused):
    options = Problem("matmul M=256,K=256,N=256").options
    assembly = command.text("emit", *options, "--target", target, "--stage", "asm")
    assert len(re.findall(used, assembly)) >= 8
    assert not re.search(unused, assembly)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("aarch64") / "driver.o"
    tool(*CLANG, "-O1", "-ffreestanding", "-c", Path(__file__).with_name("aarch64_driver.c"), "-o", path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "matmul M=67,K=301,N=99",
        "matmul_nt M=35,K=131,N=41 f64",
        "matmul M=35,K=131,N=41 f16",
        "matmul_int8 M=35,K=131,N=41",
        "min_plus M=35,K=67,N=41",
        "dense_gelu M=35,K=67,N=41",
        "conv2d N=2,IH=13,IW=11,C=19,R=3,S=3,F=21,STRIDE=2,PAD=1",
        "depthwise N=1,IH=13,IW=11,C=19,R=3,S=3,STRIDE=1,PAD=1",
        "softmax M=131,N=259",
        "add_layernorm M=35,N=259 bf16",
        "attention B=1,H=2,S=67,D=19,CAUSAL=1",
        "row_argmax M=35,N=259",
        "transpose M=131,N=259",
        "scatter_add N=35,C=67,U=131",
    ],
)
def test_aarch64_code_runs_under_an_emulator(command, driver, text):
    problem = Problem(text)
    options = (*problem.options, "--target", "cpu:aarch64", "--threads", "3")
    Path("kernel.s").write_text(command.text("emit", *options, "--stage", "asm"))
    tool(*CLANG, "-c", "kernel.s")
    tool("mold", "-m", "aarch64linux", "-static", "-o", "kernel", driver, "kernel.o")

    arguments = problem.arguments()
    want = problem.expected(arguments)
    tensors = [array.tobytes() for array in (*arguments, np.full_like(want, 77))]
    words = np.array([command.json("check", *options)["scratch_bytes"], len(tensors), *map(len, tensors)], np.int64)
    output = tool("qemu-aarch64", "./kernel", input=b"".join([words.tobytes(), *tensors]))
    assert output[: -want.nbytes] == b"".join(tensors[:-1])
    problem.assert_close(np.frombuffer(output[-want.nbytes :], want.dtype).reshape(want.shape), want)
