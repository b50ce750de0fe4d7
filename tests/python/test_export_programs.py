"""C programs that use exported libraries: under sanitizers, on other processors, and across `fork` and `dlclose`."""

import platform
import re
import shutil
from pathlib import Path

import pytest
from exported import build, run_tool

SOURCES = Path(__file__).parent / "export"
STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings", "-O1"
ARM = "aarch64-linux-gnu-gcc"
QEMU_ARM = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"


def build_both(folder, *options):
    for name, sizes in [("first", "M=96,K=48,N=400"), ("second", "N=70000")]:
        build(folder, (SOURCES / f"{name}.tw").read_text(), "--size", sizes, "--threads", "2", *options, name=name)
    return folder


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return build_both(tmp_path_factory.mktemp("native"))


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    if not shutil.which(ARM):
        pytest.skip(f"there is no {ARM}")
    return build_both(tmp_path_factory.mktemp("arm"), "--target", "cpu:aarch64")


def run_two_libraries(folder, program, compiler, is_shared, *launcher):
    if launcher and not shutil.which(launcher[0]):
        pytest.skip(f"there is no {launcher[0]}")
    libraries = [folder / f"lib{name}.{'so' if is_shared else 'a'}" for name in ("first", "second")]
    run_tool(
        *compiler,
        *STRICT,
        f"-I{folder}",
        SOURCES / "two_libraries.c",
        *libraries,
        f"-Wl,-rpath,{folder}",
        "-o",
        program,
    )
    assert run_tool(*launcher, program) == "right\n"


@pytest.mark.parametrize("is_shared", [False, True], ids=["static", "shared"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_threads_call_two_libraries_under_a_sanitizer(native, tmp_path, sanitizer, is_shared):
    run_two_libraries(native, tmp_path / "program", ["cc", f"-fsanitize={sanitizer}"], is_shared)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the libraries are for this machine")
@pytest.mark.parametrize(("processor", "linking"), [("Nehalem", "-pie"), ("qemu64", "-static")])
def test_an_old_processor_picks_its_level(native, tmp_path, processor, linking):
    run_two_libraries(
        native, tmp_path / "program", ["cc", linking], linking == "-pie", "qemu-x86_64", "-cpu", processor
    )


@pytest.mark.parametrize("is_shared", [False, True], ids=["static", "shared"])
def test_cross_compiled_for_aarch64(arm, tmp_path, is_shared):
    run_two_libraries(arm, tmp_path / "program", [ARM], is_shared, *QEMU_ARM)


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="it needs qemu-x86_64")
def test_a_processor_below_every_level_gets_an_error(tmp_path):
    build(tmp_path, "kernel one() -> Y { Y = 1.0 }", "--target", "cpu:x86-64-v4,cpu:x86-64-v3")
    (tmp_path / "main.c").write_text("""#include <stdio.h>
        #include "own.h"
        int main(void) {
          char text[99]; float y; const own_context context = {.error = text, .error_bytes = sizeof text};
          return own_one(&context, &y) != TILEWRIGHT_ERROR_DEVICE || puts(text) < 0;
        }""")
    run_tool("cc", "main.c", "libown.a", cwd=tmp_path)
    printed = run_tool("qemu-x86_64", "-cpu", "Nehalem", tmp_path / "a.out")
    assert printed.startswith("own_one: this processor cannot run cpu:x86-64-v4 or cpu:x86-64-v3")


@pytest.mark.parametrize("is_plugin", [False, True], ids=["shared", "archive-in-a-plugin"])
def test_the_pool_survives_fork_and_ends_with_the_library(native, tmp_path, is_plugin):
    library = tmp_path / "plugin.so" if is_plugin else native / "libfirst.so"
    if is_plugin:
        run_tool("cc", "-shared", "-Wl,-u,first_product,-z,text,-z,defs", native / "libfirst.a", "-o", library)
    run_tool("cc", f"-I{native}", SOURCES / "unload.c", "-o", tmp_path / "program")
    assert run_tool(tmp_path / "program", library) == 2 * "alone 1, pooled 2, child 0, closed 1, child 0\n"


def test_a_library_needs_libc_alone_and_defines_only_its_functions(native):
    assert re.findall(r"NEEDED.*\[(.*)\]", run_tool("readelf", "--all", native / "libfirst.so")) == ["libc.so.6"]
    for file, option in [("libfirst.so", "--dynamic"), ("libfirst.a", "--extern-only")]:
        symbols = run_tool("nm", option, "--defined-only", native / file)
        assert re.findall(r" \w (\S+)", symbols) == ["first_pick", "first_product"]


def test_any_names_give_a_header_for_c99_and_cpp(tmp_path):
    source = """
        kernel context(float: f32[NULL], I: f32, errno: size = 1) -> class { class[i] = float[i] * I + errno }
        kernel größe(int: f32[NULL // 2], NULL: size) -> linux { linux[i] = int[i] }
        kernel աב(x: f32) -> own_context { own_context = x }
    """
    report = build(tmp_path, source, "--size", "NULL=4")
    assert [each["name"] for each in report["functions"]] == ["own_context", "own_größe", "own_u0561u05d1"]
    (tmp_path / "main.c").write_text("""#include <errno.h>
        #include <stddef.h>
        #include "own.h"
        #include "own.h"
        int main(void) {
          float x[4] = {1, 2, 3, 4}, y[4];
          static struct own_context context;
          return own_context(&context, x, 2, y) || own_größe(NULL, y + 2, x) ||
                 own_u0561u05d1(NULL, x[1], y) || y[0] != 9;
        }""")
    for compiler in [("cc", "-std=c99", "-xc"), ("c++", "-std=c++11", "-xc++")]:
        run_tool(*compiler, *STRICT[1:], "main.c", "-xnone", "libown.a", cwd=tmp_path)
        run_tool(tmp_path / "a.out")
