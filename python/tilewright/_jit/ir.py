"""A kernel as a typed tree, with every conversion explicit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from tilewright._jit.scalar_types import converted, fits, holds, is_float
from tilewright._jit.source import Place

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# Of f32 operands, these give in f32 what they give in f64 once that is rounded: the first row exactly, and the
# second within the language's bound.
_NARROWABLE = (
    *("+", "-", "*", "/", "sqrt", "abs", "floor", "ceil", "round"),
    *("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh", "erf", "atan2", "**"),
)


class Role(Enum):
    EXTENT = auto()  # of an argument
    ARGUMENT = auto()  # a scalar, which an integer may trade for a size
    INDEX = auto()
    VARIABLE = auto()
    TENSOR = auto()


@dataclass(eq=False)
class Symbol:
    name: str  # as the user knows it
    type: str
    role: Role
    shape: tuple["Expression", ...] = ()
    is_natural: bool = False  # it is known never to be negative


@dataclass(frozen=True)
class Constant:
    value: Any = field(compare=False)
    type: str
    text: str  # tells the zeros apart, and makes a NaN equal to itself


@dataclass(frozen=True)
class Load:
    """A scalar, or an element of a tensor."""

    symbol: Symbol
    subscripts: tuple["Expression", ...] = ()
    place: Place | None = field(default=None, compare=False)

    @property
    def type(self) -> str:
        return self.symbol.type


@dataclass(frozen=True)
class Operation:
    """An operator or a function of the language, "cast", or "if" with its condition first.

    The operands of "argmin" and "argmax" are the index, its bounds and the term.
    """

    name: str
    operands: tuple["Expression", ...]
    type: str
    may_round_operands: bool = False  # where its result is rounded to f32


Expression = Constant | Load | Operation


@dataclass(eq=False)
class Label:
    name: str


@dataclass
class Statement:
    place: Place


Block = list[Statement]


@dataclass
class Assign(Statement):
    target: Load
    value: Expression
    declares: bool = False


@dataclass
class Loop(Statement):
    index: Symbol
    begin: Expression
    end: Expression
    body: Block


@dataclass
class Branch(Statement):
    condition: Expression
    then: Block
    otherwise: Block


@dataclass
class Scope(Statement):
    """Statements that a Jump to the label leaves."""

    label: Label
    body: Block


@dataclass
class Jump(Statement):
    label: Label


@dataclass
class Check(Statement):
    """Fails the call where Python would raise an exception, or go on with a type that a kernel cannot give."""

    fails: Expression
    code: str
    message: str
    hint: str


def constant(number: Any, type: str) -> Constant:
    value = converted(number, type)
    return Constant(value, type, repr(value).lower())


def integer(number: int) -> Constant:
    return constant(number, "i64")


TRUE = constant(True, "bool")
FALSE = constant(False, "bool")


def operate(name: str, *operands: Expression) -> Expression:
    """The operands have one type. Constants in index arithmetic are folded, to keep the text short."""
    left, right = operands[0], operands[-1]
    if left.type == "i64" and len(operands) == 2 and name in ("+", "-", "*", "//"):
        if isinstance(left, Constant) and isinstance(right, Constant) and right.value != 0:
            a, b = left.value, right.value
            return integer({"+": a + b, "-": a - b, "*": a * b, "//": a // b}[name])
        neutral = integer(0 if name in "+-" else 1)
        if right == neutral:
            return left
        if left == neutral and name in "+*":
            return right
        if name in "+-" and isinstance(right, Constant) and -(1 << 62) < right.value < 0:
            return operate("-" if name == "+" else "+", left, integer(-right.value))
    return Operation(name, operands, "bool" if name in (*COMPARISONS, "isnan", "isinf") else left.type)


def choose(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    if isinstance(condition, Constant):
        return if_true if condition.value else if_false
    return Operation("if", (condition, if_true, if_false), if_true.type)


def negate(condition: Expression) -> Expression:
    return constant(not condition.value, "bool") if isinstance(condition, Constant) else operate("not", condition)


def cast(value: Expression, type: str) -> Expression:
    """Moves inwards where the result is the same, so that no wider type is used than is needed."""
    if value.type == type:
        return value
    if isinstance(value, Constant):
        return constant(value.value, type)
    if isinstance(value, Operation):
        first = value.operands[0]
        if value.name == "cast" and holds(value.type, first.type) and is_float(value.type) == is_float(first.type):
            return cast(first, type)
        if value.name == "if" and not holds(type, value.type):
            return choose(first, cast(value.operands[1], type), cast(value.operands[2], type))
        if (value.type, type) == ("f64", "f32"):
            is_negation = value.name == "-" and len(value.operands) == 1
            if (
                is_negation
                or value.may_round_operands
                or (value.name in _NARROWABLE and all(map(is_single, value.operands)))
            ):
                return operate(value.name, *(cast(operand, type) for operand in value.operands))
    return Operation("cast", (value,), type)


def is_single(value: Expression) -> bool:
    """Whether an f64 plainly has a value that an f32 holds."""
    match value:
        case Constant():
            return fits(value.value, "f32")
        case Operation("cast", (operand,)):
            return holds("f32", operand.type)
        case Operation("if", (_, if_true, if_false)):
            return is_single(if_true) and is_single(if_false)
    return False


def parts(value: Expression) -> Iterator[Expression]:
    """The expression and all those in it."""
    pending = [value]
    while pending:
        part = pending.pop()
        yield part
        pending += part.operands if isinstance(part, Operation) else part.subscripts if isinstance(part, Load) else ()


def symbols_in(*values: Expression) -> set[Symbol]:
    return {part.symbol for value in values for part in parts(value) if isinstance(part, Load)}


def is_steady(value: Expression) -> bool:
    """Whether no assignment can change it."""
    return all(symbol.role not in (Role.VARIABLE, Role.TENSOR) for symbol in symbols_in(value))


def is_natural(value: Expression) -> bool:
    """Whether an integer is plainly not negative."""
    match value:
        case Constant():
            return bool(value.value >= 0)
        case Load():
            return value.symbol.is_natural
        case Operation("+" | "*" | "//" | "%" | "min" | "max", operands):
            return all(map(is_natural, operands))
    return False


def rewrite(value: Expression, rule: Callable[[Load], Expression]) -> Expression:
    """Replaces each Load."""
    if isinstance(value, Load):
        return rule(replace(value, subscripts=tuple(rewrite(subscript, rule) for subscript in value.subscripts)))
    if isinstance(value, Constant):
        return value
    operands = tuple(rewrite(operand, rule) for operand in value.operands)
    return cast(operands[0], value.type) if value.name == "cast" else replace(value, operands=operands)


def blocks_of(statement: Statement) -> list[Block]:
    if isinstance(statement, Branch):
        return [statement.then, statement.otherwise]
    return [statement.body] if isinstance(statement, Loop | Scope) else []


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def reads_of(statement: Statement) -> list[Expression]:
    """What the statement itself evaluates, without those in its blocks."""
    match statement:
        case Assign():
            return [statement.value, *statement.target.subscripts]
        case Loop():
            return [statement.begin, statement.end]
        case Branch():
            return [statement.condition]
        case Check():
            return [statement.fails]
    return []


def read_in(block: Block) -> set[Symbol]:
    return symbols_in(*(value for statement in walk(block) for value in reads_of(statement)))


def written_in(block: Block) -> set[Symbol]:
    return {statement.target.symbol for statement in walk(block) if isinstance(statement, Assign)}


def rewrite_block(block: Block, rule: Callable[[Load], Expression]) -> None:
    """Rewrites all that is read, in place."""
    for statement in walk(block):
        match statement:
            case Assign(target=target):
                statement.value = rewrite(statement.value, rule)
                statement.target = replace(target, subscripts=tuple(rewrite(part, rule) for part in target.subscripts))
            case Loop():
                statement.begin, statement.end = rewrite(statement.begin, rule), rewrite(statement.end, rule)
            case Branch():
                statement.condition = rewrite(statement.condition, rule)
            case Check():
                statement.fails = rewrite(statement.fails, rule)
