"""Translates Python's expressions."""

import ast
import builtins
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from tilewright._jit import arithmetic, arrays, ir, library
from tilewright._jit.context import Context
from tilewright._jit.scalar_types import is_integer
from tilewright._jit.source import Place, Source
from tilewright._jit.unsupported import refuse_call, refuse_syntax
from tilewright._jit.values import (
    Array,
    Number,
    Object,
    RefusalError,
    Value,
    as_number,
    describe,
    either,
    known_number,
    of_type,
    storage_type,
    truth,
)
from tilewright._jit.variables import Environment

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
_SYMBOLS |= {ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&"}
_SYMBOLS |= {ast.BitOr: "|", ast.BitXor: "^", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"}
_SYMBOLS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}

# A function may repeat its operands, so nested calls would double the text at each level.
_LARGEST_REPEATED_OPERAND = 60


class ExpressionTranslator(ABC):
    """For one call of one function. `path` is the calls that led to it."""

    def __init__(self, context: Context, source: Source, path: tuple[Place, ...]) -> None:
        self.context = context
        self.source = source
        self.path = path
        self.environment: Environment = {}

    @abstractmethod
    def inline(self, place: Place, function: FunctionType, values: list[Value], keywords: dict[str, Value]) -> Value:
        """Adds the statements of a helper, and gives what it returns."""

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[Place]:
        place = Place(self.source, node)
        try:
            yield place
        except RefusalError as refusal:
            raise place.error(refusal.code, refusal.message, refusal.hint) from None

    def evaluate(self, node: ast.expr) -> Value:
        with self.at(node) as place:
            match node:
                case ast.Constant(value=held) if not isinstance(held, complex | bytes):
                    return self.context.adopt("", held)
                case ast.Name(id=name):
                    return self.read(place, name)
                case ast.Attribute():
                    return self._attribute(self.evaluate(node.value), node.attr)
                case ast.Tuple():
                    return tuple(self.evaluate_all(node.elts))
                case ast.Subscript():
                    value, key = self.evaluate_all([node.value, node.slice])
                    return arrays.subscript(value, key, place)
                case ast.UnaryOp(op=ast.Not()):
                    return of_type(ir.negate(self.condition(node.operand)), bool)
                case ast.UnaryOp():
                    return arithmetic.unary(_SYMBOLS[type(node.op)], as_number(self.evaluate(node.operand)))
                case ast.BinOp():
                    return self.operate(place, node.op, *self.evaluate_all([node.left, node.right]))
                case ast.Compare():
                    return self._compare(place, self.evaluate(node.left), node.ops, node.comparators)
                case ast.BoolOp():
                    return self._connect(place, isinstance(node.op, ast.And), node.values, self.evaluate)
                case ast.IfExp(test=test, body=body, orelse=orelse):
                    condition = self.condition(test)
                    return self._choose(place, condition, lambda: self.evaluate(body), lambda: self.evaluate(orelse))
                case ast.Call():
                    return self._call(place, node)
            raise refuse_syntax(node)

    def evaluate_all(self, nodes: Sequence[ast.expr], earlier: Sequence[Value] = ()) -> list[Value]:
        """From left to right: a helper that a later one calls may write what an earlier one has read."""
        values = list(earlier)
        for node in nodes:
            position = len(self.context.block)
            value = self.evaluate(node)
            if any(symbol.role is ir.Role.TENSOR for symbol in ir.written_in(self.context.block[position:])):
                values = [self.context.hold_value(Place(self.source, node), held, position) for held in values]
            values.append(value)
        return values

    def condition(self, node: ast.expr) -> ir.Expression:
        with self.at(node) as place:
            if not isinstance(node, ast.BoolOp):
                return truth(self.evaluate(node))
            is_and = isinstance(node.op, ast.And)
            return truth(self._connect(place, is_and, node.values, lambda part: of_type(self.condition(part), bool)))

    def operate(self, place: Place, operator: ast.operator | ast.cmpop, left: Value, right: Value) -> Number:
        if isinstance(operator, ast.Is | ast.IsNot) and Object(None) in (left, right):
            return known_number((left == right) == isinstance(operator, ast.Is))
        if isinstance(operator, ast.Eq | ast.NotEq) and isinstance(left, tuple) and isinstance(right, tuple):
            same: ir.Expression = ir.constant(len(left) == len(right), "bool")
            for pair in zip(left, right, strict=False):
                same = ir.choose(same, self.operate(place, ast.Eq(), *pair).expression, ir.FALSE)
            return of_type(same if isinstance(operator, ast.Eq) else ir.negate(same), bool)
        if type(operator) not in _SYMBOLS:
            raise refuse_syntax(operator)
        result = arithmetic.binary(_SYMBOLS[type(operator)], as_number(left), as_number(right))
        if isinstance(operator, ast.Pow) and is_integer(result.type):
            exponent = as_number(right).expression
            if exponent.type[0] == "i" and not ir.is_natural(exponent):
                fails = ir.operate("<", exponent, ir.constant(0, exponent.type))
                message = "an integer is raised to a negative power"
                self.context.block.append(ir.Check(place, fails, "type", message, "make the base a float"))
        return result

    def read(self, place: Place, name: str) -> Value:
        code = self.source.function.__code__
        if name not in (*code.co_varnames, *code.co_cellvars) and name not in self.environment:
            return self._read_outside(name)
        binding = self.environment.get(name)
        unset = ("name", f"'{name}' is read before it is set", "give it a value before the loop or the `if`")
        if binding is not None and binding.known is not None:
            return binding.known
        if binding is None or not binding.definitions:
            if binding is None or not self.context.variables.is_first_walk:
                raise RefusalError(*unset)
            # It is set further on in a loop, as the next walk will know.
            self.context.variables.has_grown = True
            return of_type(ir.Load(ir.Symbol(name, "i64", ir.Role.VARIABLE)), int)
        if not all(definition.kinds for definition in binding.definitions):
            message = f"which array, tuple or None '{name}' stands for here depends on a loop or an `if`"
            hint = (
                "start from a number in place of None, name each part of a tuple, and copy elements in place of a swap"
            )
            raise RefusalError("unsupported", message, hint)
        symbol, kinds = self.context.variables.use(binding)
        if binding.may_be_unset and (flag := self.context.variables.flags.get(symbol)):
            self.context.block.append(ir.Check(place, ir.negate(ir.Load(flag)), *unset))
        return Number(ir.cast(ir.Load(symbol), storage_type(kinds)), kinds)

    def _read_outside(self, name: str) -> Value:
        function = self.source.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        space = function.__globals__
        unknown = RefusalError("name", f"'{name}' is not defined", "define it, or pass it as an argument")
        if name in cells:
            try:
                fetch = functools.partial(getattr, cells[name], "cell_contents")
                return self.context.read_outside(id(cells[name]), name, fetch)
            except ValueError:
                raise unknown from None
        # A built-in is guarded too, against a global that comes to hide it.
        value = self.context.read_outside((id(space), name), name, functools.partial(space.get, name))
        if name in space:
            return value
        if not hasattr(builtins, name):
            raise unknown
        return Object(getattr(builtins, name))

    def _attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, Array):
            return arrays.attribute(value, name)
        if not isinstance(value, Object):
            raise RefusalError("unsupported", f"a kernel cannot use `{name}` of {describe(value)}", "use a function")
        held = value.held
        if not hasattr(held, name):
            raise RefusalError("name", f"{describe(value)} has no attribute '{name}'", "check its spelling")
        if held is math or held is np:
            return self.context.adopt(name, getattr(held, name))
        return self.context.read_outside((id(held), name), name, functools.partial(getattr, held, name, None))

    def _compare(self, place: Place, left: Value, operators: list[ast.cmpop], nodes: list[ast.expr]) -> Value:
        left, right = self.evaluate_all(nodes[:1], [left])
        first = self.operate(place, operators[0], left, right)
        if len(nodes) == 1:
            return first
        failed = Number(ir.FALSE, first.kinds)
        return self._choose(
            place, first.expression, lambda: self._compare(place, right, operators[1:], nodes[1:]), lambda: failed
        )

    def _connect(
        self, place: Place, is_and: bool, nodes: list[ast.expr], evaluate: Callable[[ast.expr], Value]
    ) -> Value:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        condition = truth(first)
        if isinstance(first, Number) and first.type == "bool":
            first = Number(ir.constant(not is_and, "bool"), first.kinds)
        sides = [lambda: self._connect(place, is_and, nodes[1:], evaluate), lambda: first]
        return self._choose(place, condition, *(sides if is_and else reversed(sides)))

    def _choose(self, place: Place, condition: ir.Expression, *sides: Callable[[], Value]) -> Value:
        if isinstance(condition, ir.Constant):
            return sides[0 if condition.value else 1]()
        with self.context.nested() as then:
            if_true = as_number(sides[0]())
        with self.context.nested() as otherwise:
            if_false = as_number(sides[1]())
        result = either(condition, if_true, if_false)
        if not then and not otherwise:
            return result
        chosen = ir.Load(ir.Symbol("chosen", result.type, ir.Role.VARIABLE))
        for block, side in ((then, if_true), (otherwise, if_false)):
            block.append(ir.Assign(place, chosen, ir.cast(side.expression, result.type)))
        self.context.block.append(ir.Branch(place, condition, then, otherwise))
        return Number(chosen, result.kinds)

    def _call(self, place: Place, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        function: Any = callee.held if isinstance(callee, Object) else None
        function = getattr(function, "_jit_function", function)
        on_numbers, maker = library.find_function(function), arrays.maker_name(function)
        is_helper = isinstance(function, FunctionType) and not (function.__module__ or "").startswith("numpy")
        if not (on_numbers or maker or is_helper or function is len or function is pow):
            raise refuse_call(ast.unparse(node.func))
        values = self.evaluate_all([*node.args, *(keyword.value for keyword in node.keywords)])
        names = [keyword.arg or "**" for keyword in node.keywords]
        values, keywords = values[: len(node.args)], dict(zip(names, values[len(node.args) :], strict=True))
        if maker:
            return arrays.make(self.context, place, maker, values, keywords)
        if is_helper:
            return self.inline(place, function, values, keywords)
        if function is float and len(values) == 1 and isinstance(values[0], Object) and not keywords:
            return _float_of_text(values[0])
        if on_numbers and not keywords:
            return on_numbers([self._repeatable(place, as_number(value)) for value in values])
        if function is len and len(values) == 1 and not keywords:
            return arrays.length(values[0])
        if function is pow and len(values) == 2 and not keywords:
            return self.operate(place, ast.Pow(), *values)
        raise RefusalError(
            "unsupported", "a kernel cannot make this call with these arguments", "pass its operands alone"
        )

    def _repeatable(self, place: Place, number: Number) -> Number:
        is_short = sum(1 for _ in ir.parts(number.expression)) <= _LARGEST_REPEATED_OPERAND
        return number if is_short else Number(self.context.hold(place, number.expression), number.kinds)


def _float_of_text(text: Object) -> Number:
    """As in `float("inf")`."""
    try:
        return known_number(float(text.held)) if isinstance(text.held, str) else as_number(text)
    except ValueError:
        raise RefusalError("type", f"{text.held!r} is not a number", 'write one such as "inf" or "-inf"') from None
