"""From a function and the types of its arguments to a whole kernel."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tilewright._jit import ir
from tilewright._jit.accumulations import expose_accumulations
from tilewright._jit.context import Context, array_parameter
from tilewright._jit.jumps import remove_jumps
from tilewright._jit.narrowing import narrow
from tilewright._jit.scalar_types import element_type
from tilewright._jit.scopes import declare_variables, remove_unused
from tilewright._jit.searches import expose_searches
from tilewright._jit.source import Place, Source
from tilewright._jit.statements import FunctionTranslator
from tilewright._jit.values import Array, Number, Object, RefusalError, Value, describe, of_type
from tilewright._jit.variables import Variables


class ArgumentType(NamedTuple):
    scalar_type: type  # that of None, for None
    rank: int | None = None  # of an array


def type_of(argument: Any) -> ArgumentType:
    if isinstance(argument, np.generic | np.ma.MaskedArray | np.matrix):
        return ArgumentType(type(argument))
    try:
        if hasattr(argument, "dtype") and hasattr(argument, "shape"):
            dtype = argument.dtype
            dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(str(dtype).removeprefix("torch."))
            return ArgumentType(dtype.type, len(argument.shape))
        if hasattr(argument, "__dlpack__"):
            return type_of(np.from_dlpack(argument))
    except (BufferError, RuntimeError, TypeError, ValueError):
        pass
    return ArgumentType(type(argument))


@dataclass
class Program:
    place: Place
    parameters: dict[ir.Symbol, int]  # with the position of each one's argument
    places: dict[ir.Symbol, Place]  # of the parameters
    body: ir.Block
    returned: Value  # each number in it is a Load of a result
    results: list[ir.Symbol]
    context: Context


def translate(source: Source, arguments: dict[str, ArgumentType]) -> Program:
    place = Place(source, source.tree)
    places = {node.arg: Place(source, node) for node in ast.walk(source.tree.args) if isinstance(node, ast.arg)}
    values = {name: _parameter(places[name], name, argument) for name, argument in arguments.items()}
    variables = Variables()
    sources: dict[FunctionType, Source] = {}
    while True:
        variables.start_walk()
        context = Context(variables, sources)
        returned = FunctionTranslator(context, source).run(values)
        if not variables.has_grown:
            break

    parameters = {symbol: position for position, value in enumerate(values.values()) for symbol in _symbols(value)}
    body = context.block
    for symbol, flag in variables.flags.items():
        # These may carry a value from turn to turn, though no statement outside the loop names them.
        body[:0] = [ir.Assign(place, ir.Load(part), ir.constant(0, part.type)) for part in (symbol, flag)]
    returned = _store_results(place, body, returned)
    results = list({symbol: None for symbol in _symbols(returned) if symbol not in parameters | context.outer_arrays})
    remove_jumps(body)
    remove_unused(body, set(results))
    narrow(body, set(results))
    expose_searches(body)
    expose_accumulations(body)
    remove_unused(body, set(results))
    declare_variables(body, frozenset(results))
    return Program(place, parameters, {key: places[key.name] for key in parameters}, body, returned, results, context)


def _parameter(place: Place, name: str, argument: ArgumentType) -> Value:
    if argument.rank is not None:
        try:
            return array_parameter(name, argument.scalar_type, argument.rank)
        except RefusalError as refusal:
            raise place.error(refusal.code, refusal.message, refusal.hint) from None
    if argument.scalar_type is type(None):
        return Object(None)
    stored = element_type(argument.scalar_type)
    if stored is None:
        message = f"'{name}' is given a {argument.scalar_type.__name__}, which a kernel cannot take"
        raise place.error("type", message, "pass a NumPy array, a tensor with DLPack, or a real number")
    return of_type(ir.Load(ir.Symbol(name, stored, ir.Role.ARGUMENT)), argument.scalar_type)


def _symbols(value: Value) -> Iterator[ir.Symbol]:
    match value:
        case Number(ir.Load(symbol)) | Array(symbol):
            yield symbol
        case tuple():
            for part in value:
                yield from _symbols(part)


def _store_results(place: Place, body: ir.Block, value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(_store_results(place, body, part) for part in value)
    if isinstance(value, Number):
        result = ir.Load(ir.Symbol("result", value.type, ir.Role.VARIABLE))
        body.append(ir.Assign(place, result, value.expression))
        return Number(result, value.kinds)
    if value != Object(None) and not (isinstance(value, Array) and not value.subscripts):
        message = f"a kernel cannot return {'a part of ' * isinstance(value, Array)}{describe(value)}"
        raise place.error("unsupported", message, "return numbers and whole arrays")
    return value
