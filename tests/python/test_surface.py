"""What is released stays: each part of the public surface against its listing in surface/listings."""

import re
from pathlib import Path

import numpy as np
import pytest
from exported import build
from surface import ROOT, assert_listed, error_codes
from surface.command import json_lines, option_lines
from surface.headers import declarations
from surface.package import module_lines

import tilewright as tw


def test_the_commands_options(command):
    assert_listed("options", list(option_lines(command)))


@pytest.mark.slow
def test_the_commands_json(command):
    assert_listed("json", list(dict.fromkeys(json_lines(command))))


def test_exit_statuses(command):
    command.run("--version", status=0)
    assert command.error("check", "absent.tw", status=1)["code"] == "io"
    assert command.error("check", status=2)["code"] == "syntax"


def test_python():
    assert_listed("python", [line for each in (tw, tw.ops, tw.onnx, tw.onnx.backend) for line in module_lines(each)])


def test_cpp():
    headers = sorted((ROOT / "include/tilewright").iterdir())
    lines = [line for path in headers for line in (f"<tilewright/{path.name}>", *declarations(path.read_text()))]
    assert_listed("cpp", lines)


@pytest.mark.slow
def test_exported_c(tmp_path):
    types = ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"]
    scalars, tensors = (", ".join(f"{each}_: {each}{shape}" for each in types) for shape in ("", "[1]"))
    source = f"""kernel scalars({scalars}) -> Y {{ Y = f32_ }}
                 kernel tensors({tensors}) -> Y {{ Y = f32_[0] }}
                 kernel order(a: i8, inout X: i16[N], A: u8[N]) -> (Y, Z) {{ Y = f64(a); Z = u32(N) }}"""
    report = build(tmp_path, source, "--dynamic", "N", name="NAME")
    header = (tmp_path / "NAME.h").read_text()
    macros = re.findall(r"^#define \w+ \d+$", header, re.MULTILINE)
    files = [Path(path).name for path in report["files"]]
    assert_listed("c", [*files, *macros, *declarations(header.replace(" /*", "/*"))])


def test_cmake_and_the_environment():
    def found(pattern, *paths):
        return sorted({each for path in paths for each in re.findall(pattern, path.read_text(), re.MULTILINE)})

    cmake = [ROOT / "CMakeLists.txt", *(ROOT / "cmake").glob("*.cmake")]
    code = [*(ROOT / "src").rglob("*.cpp"), *(ROOT / "python").rglob("*.py")]
    lines = [
        *found(r"^# (tilewright_\w+\(.*)", *cmake),
        *(f"Tilewright::{name}" for name in found(r"EXPORT_NAME (\w+)", *cmake)),
        *(f"find_package takes {rule}" for rule in found(r"COMPATIBILITY (\w+)", *cmake)),
        *(f"-D{name}" for name in found(r"^option\((\w+)", *cmake) if name != "TILEWRIGHT_SANITIZE"),
        *(f"${name}" for name in found(r'"(TILEWRIGHT_[A-Z_]*[A-Z])"', *code)),
    ]
    assert_listed("cmake_and_environment", lines)


def test_schedule_steps():
    def hint(steps, target):
        with pytest.raises(tw.Error) as caught:
            tw.compile("kernel f(X: f32[N]) -> Y { Y[i] = X[i] }", target=target, schedule=steps)(np.ones(4, "f"))
        return caught.value.hint

    lines = [f"any: {form}" for form in re.findall(r"`(.*?)`", hint("choose", "cpu"))]
    for device, target in ("CPU", "cpu"), ("GPU", "cuda:sm_90a+sim"):
        verbs = hint("?", target).removeprefix("choose from ").removesuffix(", choose").split(", ")
        lines += [f"{device}: {hint(verb, target).split('`')[1]}" for verb in verbs]
    lines.append(f"Ascend: {hint('tile', 'ascend:910+sim').split('`')[1]}")
    assert_listed("schedule_steps", lines)


def test_the_languages_words():
    """A new reserved word would break the kernels that use it as a name, so they share one line."""
    vocabulary = (ROOT / "src/lang/vocabulary.cpp").read_text()
    keywords = re.findall(r'"(\w+)"', re.search(r"kKeywords = (.*?);", vocabulary, re.DOTALL)[1])
    functions = re.findall(r'{"(\w+)", Kind::', vocabulary)
    lines = [f"keywords: {' '.join(sorted(keywords))}", *(f"function {name}" for name in functions)]
    assert_listed("language", [*lines, *(f"error[{code}]" for code in error_codes())])


def test_the_words_of_options(command):
    """The refusal of a wrong word lists the right ones."""
    Path("f.tw").write_text("kernel f(X: f32[4]) -> Y { Y[i] = X[i] }")
    lines = []
    for verb, option in ("emit", "--stage"), ("tune", "--strategy"), ("check", "--precision"):
        words = command.error(verb, "f.tw", option, "?", status=2)["hint"].partition(" are ")[2]
        lines += [f"{option} {word}" for word in re.split(", | and ", words)]
    parts = command.error("check", "f.tw", "--target", "cuda:sm_80", "--tile", "?=1")["hint"]
    lines += [f"--tile {part}" for part in re.findall(r"\w+=", parts)]
    described = re.findall(r"\b(?:cpu:|ascend:|sm_)[\w-]+", (ROOT / "docs/targets.md").read_text())
    for name in dict.fromkeys(["cpu", "interp", *(re.sub("^sm_", "cuda:sm_", each) for each in described)]):
        lines.append(f"--target {tw.load('f.tw', target=name).target}")
    assert_listed("option_values", lines)
