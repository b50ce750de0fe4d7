"""Prints a kernel as `.tw` text, and remembers where in Python each part came from."""

import re
from dataclasses import dataclass

from tilewright._dlpack import _TYPE_NAMES as TYPE_NAMES
from tilewright._jit import ir
from tilewright._jit.signs import Signs
from tilewright._jit.source import Place
from tilewright._jit.translate import Program

_KEYWORDS = "fn kernel inout size var for if else and or not true false inf nan sum prod min max argmin argmax"
_RESERVED = frozenset([*_KEYWORDS.split(), *TYPE_NAMES])
_LONGEST_NAME = 200

_LEVELS = ["if", "or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %", "~", "**", "atom"]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_ATOM = _PRECEDENCE["atom"]

# Stands before an access until its line is whole, and its column known.
_MARK = "\0"


@dataclass(frozen=True)
class Access:
    """An element that the text names."""

    place: Place
    is_guarded: bool  # by a condition on data, which the compiler's proof of bounds ignores


Subscript = tuple[Place, int]  # of an access, along one axis


@dataclass(frozen=True)
class Choices:
    """What calls have shown that the text needs, beyond the types of the arguments."""

    sizes: dict[ir.Symbol, bool]  # integer arguments, and whether each is negative
    wrapped: frozenset[Subscript]  # subscripts that may count from the end
    deferred: frozenset[Subscript]  # those to be checked as the kernel runs


class Printer:
    def __init__(self, program: Program, choices: Choices) -> None:
        self.names: dict[ir.Symbol, str] = {}
        self.origins: list[Place | ir.Check] = []  # of each line
        self.accesses: dict[tuple[int, int], Access] = {}  # by line and column
        self._program = program
        self.choices = choices
        self._lines: list[str] = []
        self._marked: list[Access] = []
        self._guards = 0
        self._signs = Signs(program.body, choices.sizes)
        self._zeros = ir.Symbol("zeros", "i64", ir.Role.TENSOR, (ir.integer(1),))
        self._taken = set(_RESERVED)

        context = program.context
        written = ir.written_in(program.body)
        extents = (extent for symbol in context.fills for extent in symbol.shape)
        used = ir.read_in(program.body) | written | ir.symbols_in(*extents)
        candidates = [*program.parameters, *context.outer_arrays]
        self.parameters = [
            symbol
            for symbol in candidates
            if symbol not in choices.sizes and {symbol, *ir.symbols_in(*symbol.shape)} & used
        ]
        self.results = program.results
        if not self.results and not written.intersection(self.parameters):
            # A kernel must give something.
            self.results = [self._zeros]
        self._print_kernel(written)
        self.text = "".join(line + "\n" for line in self._lines)

    def _name(self, symbol: ir.Symbol) -> str:
        if symbol not in self.names:
            self.names[symbol] = self._claim(symbol.name)
        return self.names[symbol]

    def _claim(self, wanted: str) -> str:
        plain = "".join(letter if letter.isalpha() or letter in "0123456789" else "_" for letter in wanted.strip())
        name = stem = plain[:_LONGEST_NAME]
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def _line(self, depth: int, text: str, origin: Place | ir.Check) -> None:
        text = "  " * depth + text
        while mark := re.search(f"{_MARK}(\\d+){_MARK}", text):
            self.accesses[len(self._lines) + 1, mark.start() + 1] = self._marked[int(mark[1])]
            text = text[: mark.start()] + text[mark.end() :]
        self._lines.append(text)
        self.origins.append(origin)

    def _print_kernel(self, written: set[ir.Symbol]) -> None:
        program, place = self._program, self._program.place
        for symbol in program.parameters:
            self._name(symbol)
        self._line(0, f"kernel {self._claim(program.place.source.function.__name__.strip('<>') or 'f')}(", place)
        for symbol in self.parameters:
            extents = f"[{', '.join(map(self._text, symbol.shape))}]" if symbol.shape else ""
            text = f"{'inout ' * (symbol in written)}{self._name(symbol)}: {symbol.type}{extents},"
            self._line(1, text, program.places.get(symbol, place))
        for symbol in self.choices.sizes:
            self._line(1, f"{self._name(symbol)}: size,", program.places[symbol])
        results = f" -> ({', '.join(map(self._name, self.results))})" if self.results else ""
        self._line(0, f"){results} {{", place)
        fills = dict(program.context.fills)
        has_checks = any(isinstance(statement, ir.Check) for statement in ir.walk(program.body))
        if has_checks or self.choices.deferred or self._zeros in self.results:
            fills[self._zeros] = ir.integer(0)
        for symbol, fill in fills.items():
            ranges = ", ".join(
                f"{self._claim('element')} < {self._text(extent, _PRECEDENCE['|'])}" for extent in symbol.shape
            )
            self._line(1, f"{self._name(symbol)}{f'[{ranges}]' * bool(ranges)} = {self._text(fill)}", place)
        self._print_block(program.body, 1)
        self._line(0, "}", place)

    def _print_block(self, block: ir.Block, depth: int) -> None:
        for statement in block:
            match statement:
                case ir.Assign():
                    self._line(depth, self._assignment(statement), statement.place)
                case ir.Check():
                    # The one way for a kernel to fail is a subscript out of range.
                    position = self._text(ir.choose(statement.fails, ir.integer(1), ir.integer(0)))
                    self._line(
                        depth, f"var {self._claim('checked')} = {self._name(self._zeros)}[{position}]", statement
                    )
                case ir.Loop(begin=begin, end=end):
                    level = _PRECEDENCE["|"]
                    start = "" if begin == ir.integer(0) else f"{self._text(begin, level)} <= "
                    head = f"for {start}{self._name(statement.index)} < {self._text(end, level)} {{"
                    self._line(depth, head, statement.place)
                    self._print_guarded(statement.body, depth, ir.operate("<", begin, end))
                    self._line(depth, "}", statement.place)
                case ir.Branch():
                    self._line(depth, f"if {self._text(statement.condition)} {{", statement.place)
                    self._print_guarded(statement.then, depth, statement.condition)
                    if statement.otherwise:
                        self._line(depth, "} else {", statement.place)
                        self._print_guarded(statement.otherwise, depth, statement.condition)
                    self._line(depth, "}", statement.place)

    def _is_data(self, value: ir.Expression) -> bool:
        """Whether the proof of bounds may fail to follow it."""
        return any(
            part.type not in ("i64", "bool")
            or (isinstance(part, ir.Operation) and part.name in ("&", "|", "^", "<<", ">>", "**", "*"))
            or (
                isinstance(part, ir.Load)
                and part.symbol.role not in (ir.Role.EXTENT, ir.Role.INDEX)
                and part.symbol not in self.choices.sizes
            )
            for part in ir.parts(value)
        )

    def _print_guarded(self, block: ir.Block, depth: int, condition: ir.Expression) -> None:
        self._guards += self._is_data(condition)
        self._print_block(block, depth + 1)
        self._guards -= self._is_data(condition)

    def _assignment(self, update: ir.Assign) -> str:
        target = "var " * update.declares + self._text(update.target)
        match update.value:
            case ir.Operation("+" | "-" | "*" | "/" as symbol, (left, right)) if left == update.target:
                return f"{target} {symbol}= {self._text(right, is_typed=True)}"
        return f"{target} = {self._text(update.value)}"

    def _text(self, value: ir.Expression, level: int = 0, is_typed: bool = False) -> str:
        """`is_typed` says that another operand gives a literal its type."""
        if isinstance(value, ir.Constant):
            is_bare = value.type in ("i64", "bool") or (is_typed and value.type not in ("f16", "bf16"))
            text = value.text if is_bare else f"{value.type}({value.text})"
            own = _PRECEDENCE["~"] if text.startswith("-") else _ATOM
        elif isinstance(value, ir.Load):
            text, own = self._access(value), _ATOM
        else:
            text, own = self._operation(value)
        return text if own >= level else f"({text})"

    def _access(self, access: ir.Load) -> str:
        name = self._name(access.symbol)
        if not access.subscripts:
            text = f"(-{name})" if self.choices.sizes.get(access.symbol) else name
            return f"{access.type}({text})" if access.symbol in self.choices.sizes and access.type != "i64" else text
        subscripts = []
        for axis, (subscript, extent) in enumerate(zip(access.subscripts, access.symbol.shape, strict=True)):
            is_deferred = (access.place, axis) in self.choices.deferred
            if isinstance(subscript, ir.Constant):
                subscript = ir.operate("+", extent, subscript) if subscript.value < 0 else subscript
            elif self._signs.must_wrap(subscript, is_deferred):
                # One that is too far below zero stays as it is, for the error to name.
                wrapped = ir.operate("+", subscript, extent)
                is_negative, is_near = (
                    ir.operate("<", subscript, ir.integer(0)),
                    ir.operate(">=", wrapped, ir.integer(0)),
                )
                subscript = ir.choose(ir.operate("&", is_negative, is_near), wrapped, subscript)
            elif (access.place, axis) in self.choices.wrapped:
                is_negative = ir.operate("<", subscript, ir.integer(0))
                subscript = ir.choose(is_negative, ir.operate("+", subscript, extent), subscript)
            if is_deferred:
                subscript = ir.operate("+", subscript, ir.Load(self._zeros, (ir.integer(0),)))
            subscripts.append(self._text(subscript))
        if access.place is None:
            return f"{name}[{', '.join(subscripts)}]"
        self._marked.append(Access(access.place, self._guards > 0))
        return f"{_MARK}{len(self._marked) - 1}{_MARK}{name}[{', '.join(subscripts)}]"

    def _operation(self, operation: ir.Operation) -> tuple[str, int]:
        name, operands = operation.name, operation.operands
        if name == "if":
            return self._choice(*operands)
        if name == "cast":
            return f"{operation.type}({self._text(operands[0])})", _ATOM
        if name in ("argmin", "argmax"):
            index, begin, end = (self._text(operand, _PRECEDENCE["|"]) for operand in operands[:3])
            return f"{name}[{begin} <= {index} < {end}]({self._text(operands[3])})", _ATOM
        is_typed = not all(isinstance(operand, ir.Constant) for operand in operands)
        if name not in _PRECEDENCE:
            return f"{name}({', '.join(self._text(operand, 0, is_typed) for operand in operands)})", _ATOM
        if len(operands) == 1:
            level = _PRECEDENCE["not" if name == "not" else "~"]
            return f"{name}{' ' * (name == 'not')}{self._text(operands[0], level + 1)}", level
        level = _PRECEDENCE[name]
        left = self._text(operands[0], level + (name == "**" or name in ir.COMPARISONS), is_typed)
        return f"{left} {name} {self._text(operands[1], level + 1, is_typed)}", level

    def _choice(self, condition: ir.Expression, if_true: ir.Expression, if_false: ir.Expression) -> tuple[str, int]:
        name = "and" if if_false == ir.FALSE else "or" if if_true == ir.TRUE else "if"
        level = _PRECEDENCE[name]
        test = self._text(condition, level + 1)
        self._guards += self._is_data(condition)
        first, second = self._text(if_true, level + (name == "if")), self._text(if_false, level)
        self._guards -= self._is_data(condition)
        return {"and": f"{test} and {first}", "or": f"{test} or {second}", "if": f"{first} if {test} else {second}"}[
            name
        ], level
