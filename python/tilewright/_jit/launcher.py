"""The warm path of a call: a function, written for one kernel, that tests its arguments and passes them on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright._error import Error
from tilewright._jit.translate import type_of
from tilewright._jit.values import Array, Number, Value
from tilewright._jit.variant import Call, is_same

Launcher = Callable[..., Any]


class _Writer:
    """Every object, name or number from the user reaches the code as a variable, and never as text."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.space: dict[str, Any] = {"Error": Error}

    def refer(self, held: Any) -> str:
        self.space[name := f"held{len(self.space)}"] = held
        return name

    def parameter(self, symbol: Any) -> str:
        program = self.call.program
        position = program.parameters.get(symbol)
        return self.refer(program.context.outer_arrays[symbol]) if position is None else f"argument{position}"

    def array_test(self, name: str, array: Any) -> str:
        if not hasattr(array, "dtype") or not hasattr(array, "ndim"):
            return f"{self.refer(type_of)}({name}) == {self.refer(type_of(array))}"
        dtype = self.refer(array.dtype)
        return f"({name}.dtype is {dtype} or {name}.dtype == {dtype}) and {name}.ndim == {self.refer(array.ndim)}"

    def result(self, value: Value) -> str:
        if isinstance(value, tuple):
            return f"({''.join(self.result(part) + ', ' for part in value)})"
        if not isinstance(value, Number | Array):
            return "None"
        symbol = value.symbol if isinstance(value, Array) else getattr(value.expression, "symbol", None)
        results = self.call.printed.results
        if symbol not in results:
            return self.parameter(symbol)
        text = "results" if len(results) == 1 else f"results[{results.index(symbol)}]"
        if isinstance(value, Array):
            return text
        numpy_types = [kind.type for kind in value.kinds if not kind.is_python and kind.element_type == value.type]
        return f"{self.refer(numpy_types[0])}({text}.item())" if numpy_types else f"{text}.item()"


def make_launcher(
    call: Call, arguments: Sequence[Any], otherwise: Launcher, on_error: Launcher
) -> tuple[Launcher, Launcher]:
    """One that first tests whether the kernel and its sizes serve its arguments, and one that does not."""
    writer = _Writer(call)
    sized = {call.program.parameters[symbol] for symbol in call.printed.choices.sizes}
    tests = ["True"]
    for position, argument in enumerate(arguments):
        name = f"argument{position}"
        tests.append(f"type({name}) is {writer.refer(type(argument))}")
        if position in sized:
            tests.append(f"{name} == {writer.refer(argument)}")
        elif hasattr(argument, "__dlpack__") and not isinstance(argument, np.generic):
            tests.append(writer.array_test(name, argument))
    for guard in call.program.context.guards.values():
        fetch, value = writer.refer(guard.fetch), writer.refer(guard.value)
        tests.append(f"({fetch}() is {value} or {writer.refer(is_same)}({fetch}(), {value}))")
    passed = [*map(writer.parameter, call.printed.parameters), *([f"**{writer.refer(call.sizes)}"] * bool(call.sizes))]
    names = ", ".join(f"argument{position}" for position in range(len(arguments)))
    body = f"""
    try:
        results = {writer.refer(call.kernel)}({", ".join(passed)})
    except Error as error:
        failure = error
    else:
        return {writer.result(call.program.returned)}
    return {writer.refer(on_error)}(failure, {names})
"""
    test = f"if not ({' and '.join(tests)}): return {writer.refer(otherwise)}({names})"
    code = f"def launch({names}):\n    {test}{body}def run({names}):{body}"
    exec(compile(code, "<tilewright.jit>", "exec"), writer.space)
    return writer.space["launch"], writer.space["run"]
