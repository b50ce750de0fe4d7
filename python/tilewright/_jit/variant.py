"""A function's kernel for one set of argument types, and the way to call it."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright._error import Error
from tilewright._jit import ir
from tilewright._jit.printer import Choices, Printer, Subscript
from tilewright._jit.scalar_types import element_type, is_integer
from tilewright._jit.translate import Program
from tilewright._native import Kernel

# An integer that takes more values than this, on arrays of one shape, is not worth a compilation for each.
_MOST_SIZE_VALUES = 8

_OUT_OF_RANGE = re.compile(r"the subscript is (-?\d+), but dimension (\d+) has extent (\d+)")


@dataclass(frozen=True)
class Call:
    """A call of the Python function, as a call of its kernel."""

    variant: "Variant"
    printed: Printer
    kernel: Kernel
    arguments: list[Any]
    sizes: dict[str, int]

    @property
    def text(self) -> str:
        return self.printed.text

    @property
    def program(self) -> Program:
        return self.variant.program

    @property
    def positions(self) -> list[int | None]:
        """Where each of `arguments` is among the function's, unless it is a global."""
        return [self.program.parameters.get(symbol) for symbol in self.printed.parameters]

    def adapt(self, error: Error) -> bool:
        """Whether a call that is prepared anew may get past this error."""
        return self.variant.adapt(self.printed, error)

    def relocate(self, error: Error) -> Error:
        return relocate(error, self.printed, self.program)


def relocate(error: Error, printed: Printer, program: Program) -> Error:
    """The kernel's error, at the Python line and with the user's names."""
    if str(error).startswith("<schedule>") or error.code in ("schedule", "device", "io", "internal"):
        return error
    origin = printed.origins[error.line - 1] if error.line and error.line <= len(printed.origins) else None
    if isinstance(origin, ir.Check):
        return origin.place.error(origin.code, origin.message, origin.hint)
    names = {name: symbol.name for symbol, name in printed.names.items()}
    message = re.sub(r"(?<=')\w+(?=')|\w+(?= = )", lambda found: names.get(found[0], found[0]), error.message)
    hint = error.hint
    if error.code in ("bounds", "index"):
        hint = "narrow the range, or test the subscript first with `if`"
        found = _OUT_OF_RANGE.search(message)
        if error.code == "index" and found and -int(found[3]) <= int(found[1]) < 0:
            hint = "a negative subscript that comes from an array does not count from the end: use `%`"
    elif "overlap" in message:
        hint = "pass a copy, or write the function with one parameter for that array"
    access = printed.accesses.get((error.line or 0, error.column or 0))
    moved = (access.place if access else origin or program.place).error(error.code, message, hint)
    moved.tile = error.tile
    return moved


class Variant:
    def __init__(self, program: Program, compile: Callable[[str], Kernel]) -> None:
        self.program = program
        self._compile = compile
        self._wrapped: frozenset[Subscript] = frozenset()
        self._deferred: frozenset[Subscript] = frozenset()
        self._required, self._wanted = _find_sizes(program)
        self._seen: defaultdict[object, set[int]] = defaultdict(set)
        self._kernels: dict[str, Kernel] = {}
        self._printed: dict[object, Printer] = {}

    def is_current(self) -> bool:
        """Whether the globals are as the translation found them."""
        return all(is_same(guard.fetch(), guard.value) for guard in self.program.context.guards.values())

    def prepare(self, arguments: Sequence[Any]) -> Call:
        program = self.program
        shapes = tuple(tuple(getattr(argument, "shape", ())) for argument in arguments)
        sizes = {}
        for symbol, position in program.parameters.items():
            if symbol in self._required | self._wanted:
                self._seen[symbol, shapes].add(value := int(arguments[position]))
                if symbol in self._required or len(self._seen[symbol, shapes]) <= _MOST_SIZE_VALUES:
                    sizes[symbol] = value
        choices = Choices({symbol: value < 0 for symbol, value in sizes.items()}, self._wrapped, self._deferred)
        key = (*choices.sizes.items(), choices.wrapped, choices.deferred)
        if key not in self._printed:
            self._printed[key] = Printer(program, choices)
        printed = self._printed[key]
        passed = [
            arguments[program.parameters[symbol]]
            if symbol in program.parameters
            else program.context.outer_arrays[symbol]
            for symbol in printed.parameters
        ]
        named = {printed.names[symbol]: abs(value) for symbol, value in sizes.items()}
        return Call(self, printed, self._kernel_of(printed), passed, named)

    def _kernel_of(self, printed: Printer) -> Kernel:
        if printed.text not in self._kernels:
            try:
                self._kernels[printed.text] = self._compile(printed.text)
            except Error as error:
                raise relocate(error, printed, self.program) from None
        return self._kernels[printed.text]

    def adapt(self, printed: Printer, error: Error) -> bool:
        """Whether the text has changed to get past a refusal that Python would not make. Nothing has run yet."""
        access = printed.accesses.get((error.line or 0, error.column or 0))
        found = _OUT_OF_RANGE.search(error.message)
        if error.code != "bounds" or access is None or found is None:
            return False
        value, axis, extent = map(int, found.groups())
        key = (access.place, axis)
        if -extent <= value < 0 and key not in printed.choices.wrapped:
            self._wrapped |= {key}
        elif access.is_guarded and key not in printed.choices.deferred:
            self._deferred |= {key}
        else:
            return False
        return True


def is_same(now: Any, before: Any) -> bool:
    is_number = type(now) is type(before) and element_type(type(now)) is not None
    return now is before or (is_number and repr(now) == repr(before))


def _find_sizes(program: Program) -> tuple[set[ir.Symbol], set[ir.Symbol]]:
    """The integer arguments that must be sizes, and those that keep a bound, a subscript or its guard affine if so."""
    shaping: list[ir.Expression] = []
    for statement in ir.walk(program.body):
        values = [*ir.reads_of(statement), *([statement.target] if isinstance(statement, ir.Assign) else [])]
        if isinstance(statement, ir.Loop):
            shaping += values
        for part in (part for value in values for part in ir.parts(value)):
            if isinstance(part, ir.Load):
                shaping += part.subscripts
            elif isinstance(part, ir.Operation) and part.name in ir.COMPARISONS and part.operands[0].type == "i64":
                shaping += [part] * any(symbol.role is ir.Role.INDEX for symbol in ir.symbols_in(part))
    integers = {symbol for symbol in program.parameters if symbol.role is ir.Role.ARGUMENT and is_integer(symbol.type)}
    required = ir.symbols_in(*(extent for symbol in program.context.fills for extent in symbol.shape))
    return integers & required, integers & ir.symbols_in(*filter(ir.is_steady, shaping))
