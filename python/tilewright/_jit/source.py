"""Finds the text of a function, and reports errors at places in it."""

import ast
import dis
import inspect
import linecache
import os
import sys
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType

from tilewright._error import Error

_NAMING_OPCODES = frozenset([*dis.hasname, *dis.haslocal, *dis.hasfree])
_OPERATORS = ("BINARY_OP", "COMPARE_OP", "UNARY_")


@dataclass(frozen=True, eq=False)
class Source:
    function: FunctionType
    tree: ast.FunctionDef | ast.Lambda
    lines: list[str]


@dataclass(frozen=True)
class Place:
    source: Source
    node: ast.expr | ast.stmt | ast.arg

    def error(self, code: str, message: str, hint: str | None) -> Error:
        number = self.node.lineno
        line = self.source.lines[number - 1]
        encoded = line.encode()
        before = encoded[: self.node.col_offset].decode()
        end = self.node.end_col_offset if self.node.end_lineno == number else None
        width = len(encoded[self.node.col_offset : end].decode())
        marks = "".join(character if character == "\t" else " " for character in before) + "^" + "~" * (width - 1)
        shown = "".join(character if character.isprintable() or character == "\t" else " " for character in line)
        column = len(before) + 1
        text = f"{self.source.function.__code__.co_filename}:{number}:{column}: error[{code}]: {message}"
        text += f"\n  {number} | {shown}\n  {' ' * len(str(number))} | {marks}" + (f"\n  hint: {hint}" if hint else "")
        return Error(code, message, line=number, column=column, hint=hint)._shown_as(text)


def find_source(function: FunctionType) -> Source:
    """Only a text that compiles to the function's own code counts, since a file may have changed since its import."""
    code = function.__code__
    for text in _candidate_texts(function):
        if tree := _find_definition(text, code):
            return Source(function, tree, text.replace("\r\n", "\n").replace("\r", "\n").split("\n"))
    if os.path.isfile(code.co_filename):
        message = f"{code.co_filename} no longer holds the source of '{code.co_name}'"
        raise Error("io", message, line=code.co_firstlineno, hint="reload its module")
    message = f"Python has not kept the source of '{code.co_name}', which it read from {code.co_filename}"
    raise Error("unsupported", message, line=code.co_firstlineno, hint="define the function in a file or a notebook")


def plain_signature(source: Source) -> inspect.Signature:
    if starred := source.tree.args.vararg or source.tree.args.kwarg:
        message = "a kernel cannot take any number of arguments"
        raise Place(source, starred).error("unsupported", message, "name each parameter")
    return inspect.signature(source.function, follow_wrapped=False)


def _candidate_texts(function: FunctionType) -> Iterator[str]:
    filename = function.__code__.co_filename
    yield "".join(linecache.getlines(filename, function.__globals__))
    linecache.checkcache(filename)
    yield "".join(linecache.getlines(filename, function.__globals__))
    yield from sys.orig_argv
    if filename == "<stdin>":
        yield _redirected_input()
    # The text that `exec` is running is most often still held by one of its callers.
    frame: FrameType | None = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__package__") == __package__:
            continue
        for held in (*frame.f_locals.values(), *frame.f_code.co_consts, *frame.f_globals.values()):
            if type(held) is str:
                yield held
                yield textwrap.dedent(held)


def _redirected_input() -> str:
    """Nothing, unless standard input is a file."""
    try:
        return os.pread(0, os.fstat(0).st_size, 0).decode(errors="replace")
    except OSError:
        return ""


def _find_definition(text: str, code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    if code.co_name.strip("<>") not in text and text.isascii():
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
            compiled = compile(module, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    if not any(_is_same_code(inner, code) for inner in _nested_code(compiled)):
        return None
    found = [
        node for node in ast.walk(module) if isinstance(node, ast.FunctionDef | ast.Lambda) and _defines(node, code)
    ]
    return found[-1] if found else None


def _defines(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(part.lineno for part in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    # Several lambdas may share a line.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    places = [(line or 0, column or 0) for line, _, column, stop in code.co_positions() if stop]
    return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno and start <= max(places) <= end


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _is_same_code(found: CodeType, code: CodeType) -> bool:
    if (found.co_name, found.co_firstlineno) != (code.co_name, code.co_firstlineno):
        return False
    # A test runner rewrites each `assert`, and the translator refuses those in any case.
    return _essence(found) == _essence(code) or any(name.startswith("@py") for name in code.co_varnames)


def _essence(code: CodeType) -> list[object]:
    """Names, numbers and operators with their lines. The other instructions depend on the code around the function."""
    return [
        (repr(step.argval), step.opname.startswith("UNARY_"), step.positions and step.positions.lineno)
        for step in dis.get_instructions(code)
        if step.opcode in _NAMING_OPCODES
        or step.opname.startswith(_OPERATORS)
        or isinstance(step.argval, float)
        or (step.opcode in dis.hasconst and isinstance(step.argval, int | tuple))
    ]
