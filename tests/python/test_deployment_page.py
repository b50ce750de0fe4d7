"""Runs the examples of docs/deployment.md. scripts/check-packages builds its CMake project."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from exported import run_tool
from onnx_graphs import transformer

ROOT = Path(__file__).parents[2]
PROJECT = ROOT / "examples/cmake_project"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)


@pytest.mark.slow
def test_its_commands_run_and_its_c_is_what_they_write(command):
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)
    Path("model.onnx").write_bytes(transformer(0)[0].SerializeToString())
    printed = ""
    for line in "".join(blocks("sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "tilewright":
            command.run(*arguments)
        else:
            printed += run_tool(program, *arguments)
    assert printed == "4.5 0.5 10.5 0\n"

    declaration, context = blocks("c")
    assert declaration in Path("out/layers.h").read_text()
    program = Path("exported.c").read_text().replace("&context", "&on_openmp")
    Path("openmp.c").write_text(f'#include <stdlib.h>\n#include "layers.h"\n{context}{program}')
    run_tool("cc", "-fopenmp", "-Iout", "openmp.c", "out/liblayers.a")
    assert run_tool("./a.out") == printed


def test_its_cmake_is_the_example_projects():
    (text,) = blocks("cmake")
    assert text in (PROJECT / "CMakeLists.txt").read_text()
