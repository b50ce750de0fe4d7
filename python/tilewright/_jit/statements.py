"""Translates Python's statements."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from types import FunctionType

from tilewright._error import Error
from tilewright._jit import ir
from tilewright._jit.context import Context
from tilewright._jit.expressions import ExpressionTranslator
from tilewright._jit.ranges import count_range
from tilewright._jit.scalar_types import fits, is_integer
from tilewright._jit.source import Place, Source, find_source, plain_signature
from tilewright._jit.unsupported import refuse_syntax
from tilewright._jit.values import Array, Number, Object, RefusalError, Value, as_index, as_number, describe, of_type
from tilewright._jit.variables import Binding, Environment, forget, is_worth_knowing, join


@dataclass
class _Exit:
    """A place to jump to, with the locals as each jump leaves them."""

    label: ir.Label
    arrivals: list[Environment] = field(default_factory=list)


class FunctionTranslator(ExpressionTranslator):
    def __init__(self, context: Context, source: Source, path: tuple[Place, ...] = ()) -> None:
        super().__init__(context, source, path)
        self._loops: list[tuple[_Exit, _Exit]] = []  # for `break` and `continue`
        self._exit = _Exit(ir.Label("running"))
        self._returned: list[Value] = []

    def run(self, arguments: dict[str, Value]) -> Value:
        tree = self.source.tree
        place = Place(self.source, tree)
        for name, value in arguments.items():
            self._bind(place, name, name, value)
        body: list[ast.stmt] = tree.body if isinstance(tree, ast.FunctionDef) else [_as_return(tree.body)]
        with self.context.nested() as block:
            if self._run_block(body):
                with self.at(body[-1]):
                    self._return(place, Object(None))
        self.context.block.append(ir.Scope(place, self._exit.label, block))
        self.environment = join(self._exit.arrivals)
        with self.at(tree):
            return self._collect(place, "returned ", self._returned[0])

    def inline(self, place: Place, function: FunctionType, values: list[Value], keywords: dict[str, Value]) -> Value:
        if any(caller.source.function is function for caller in (*self.path, place)):
            raise RefusalError("unsupported", f"'{function.__name__}' calls itself", "write the recursion as a loop")
        try:
            source = self.context.sources[function] = self.context.sources.get(function) or find_source(function)
            bound = plain_signature(source).bind(*values, **keywords)
        except TypeError as error:
            raise RefusalError("type", f"'{function.__name__}': {error}", "mend the call") from None
        except Error as error:
            raise RefusalError(error.code, error.message, error.hint or "") from None
        self.context.guard_code(function)
        arguments = {
            name: bound.arguments[name] if name in bound.arguments else self.context.adopt(name, parameter.default)
            for name, parameter in bound.signature.parameters.items()
        }
        return FunctionTranslator(self.context, source, (*self.path, place)).run(arguments)

    def _run_block(self, nodes: list[ast.stmt]) -> bool:
        """Whether its end can be reached."""
        return all(map(self._run_statement, nodes))

    def _run_statement(self, node: ast.stmt) -> bool:
        with self.at(node) as place:
            match node:
                case ast.Pass() | ast.AnnAssign(value=None) | ast.Expr(value=ast.Constant()):
                    pass
                case ast.Expr():
                    self.evaluate(node.value)
                case ast.Assign():
                    self._assign_all(place, node.targets, self.evaluate(node.value))
                case ast.AnnAssign(value=ast.expr() as value):
                    self._assign_all(place, [node.target], self.evaluate(value))
                case ast.AugAssign():
                    self._augment(place, node)
                case ast.If():
                    return self._run_if(place, node)
                case ast.For():
                    return self._run_for(place, node)
                case ast.Break() | ast.Continue():
                    self._jump(place, self._loops[-1][isinstance(node, ast.Continue)])
                case ast.Return():
                    self._return(place, self.evaluate(node.value) if node.value else Object(None))
                case _:
                    raise refuse_syntax(node)
        return not isinstance(node, ast.Break | ast.Continue | ast.Return)

    def _assign_all(self, place: Place, targets: list[ast.expr], value: Value) -> None:
        if len(targets) > 1 or isinstance(value, tuple):
            value = self.context.hold_value(place, value)
        for target in targets:
            self._assign(target, value)

    def _assign(self, target: ast.expr, value: Value) -> None:
        with self.at(target) as place:
            match target:
                case ast.Name():
                    self._bind(place, target, target.id, value)
                case ast.Subscript():
                    value, element = self.evaluate_all([target], [value])
                    self._store(place, element, value)
                case ast.Tuple() | ast.List():
                    if not isinstance(value, tuple):
                        raise RefusalError("unsupported", f"a kernel cannot unpack {describe(value)}", "use subscripts")
                    if len(value) != len(target.elts):
                        message = f"{len(value)} value(s) are unpacked into {len(target.elts)} name(s)"
                        raise RefusalError("shape", message, "check the number of dimensions of the argument")
                    for part, part_value in zip(target.elts, value, strict=True):
                        self._assign(part, part_value)
                case _:
                    raise refuse_syntax(target)

    def _augment(self, place: Place, node: ast.AugAssign) -> None:
        current = self.evaluate(node.target)
        if isinstance(current, Array) and not current.shape:
            raise RefusalError("unsupported", "this would update an array of no dimensions", "subscript it with `[()]`")
        position = len(self.context.block)
        old, operand = self.evaluate_all([node.value], [current])
        if isinstance(current, Number) and isinstance(element := current.expression, ir.Load) and old != current:
            # A helper in the operand has written an array, which the subscripts may have read.
            subscripts = tuple(self.context.hold(place, subscript, position) for subscript in element.subscripts)
            current = Number(replace(element, subscripts=subscripts), current.kinds)
        result = self.operate(place, node.op, old, operand)
        if isinstance(node.target, ast.Subscript):
            self._store(place, current, result)
        else:
            self._assign(node.target, result)

    def _store(self, place: Place, element: Value, value: Value) -> None:
        target = as_number(element).expression
        if not isinstance(target, ir.Load) or target.symbol.role is not ir.Role.TENSOR:
            raise RefusalError("type", "only the elements of an array can be assigned", "use a NumPy array")
        number = as_number(value)
        if type(number.constant) is int and is_integer(target.type) and not fits(number.constant, target.type):
            message = f"{number.constant} does not fit the elements of '{target.symbol.name}'"
            raise RefusalError("type", message, "use an array of a wider type")
        self.context.block.append(ir.Assign(place, target, ir.cast(number.expression, target.type)))

    def _bind(self, place: Place, key: Hashable, name: str, value: Value) -> None:
        variables = self.context.variables
        definition = variables.define((self.path, key), name, value.kinds if isinstance(value, Number) else frozenset())
        if not isinstance(value, Number):
            if isinstance(value, Array) and value.symbol in self.context.fills and value.symbol.name == "array":
                value.symbol.name = name
            self.environment[name] = Binding(frozenset([definition]), self.context.hold_value(place, value))
            return
        symbol = variables.symbol_of(definition)
        self.context.block.append(ir.Assign(place, ir.Load(symbol), ir.cast(value.expression, symbol.type)))
        if flag := variables.flags.get(symbol):
            self.context.block.append(ir.Assign(place, ir.Load(flag), ir.TRUE))
        self.environment[name] = Binding(frozenset([definition]), value if is_worth_knowing(value) else None)

    def _run_if(self, place: Place, node: ast.If) -> bool:
        condition = self.condition(node.test)
        if isinstance(condition, ir.Constant):
            return self._run_block(node.body if condition.value else node.orelse)
        entry, blocks, ends = self.environment, [], []
        for nodes in (node.body, node.orelse):
            self.environment = dict(entry)
            with self.context.nested() as block:
                if self._run_block(nodes):
                    ends.append(self.environment)
            blocks.append(block)
        self.context.block.append(ir.Branch(place, condition, *blocks))
        self.environment = join(ends, condition)
        return bool(ends)

    def _run_for(self, place: Place, node: ast.For) -> bool:
        with self.at(node.iter):
            call, is_reversed = node.iter, False
            if isinstance(call, ast.Call) and len(call.args) == 1 and self.evaluate(call.func) == Object(reversed):
                call, is_reversed = call.args[0], True
            if not (isinstance(call, ast.Call) and self._is_range(call) and isinstance(node.target, ast.Name)):
                raise RefusalError("unsupported", "a loop must be over a `range`", "write `for i in range(len(x)):`")
            bounds = [as_index(value, "a bound of a range") for value in self.evaluate_all(call.args)]
            loop, value = count_range(self.context, place, node.target.id, bounds, is_reversed)
        variables, key = self.context.variables, (self.path, node)
        names = (part for root in (node.target, *node.body) for part in ast.walk(root) if isinstance(part, ast.Name))
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        head = variables.at_loop_head(key, self.environment, assigned)
        leave, turn = _Exit(ir.Label("looping")), _Exit(ir.Label("in_turn"))
        self.environment = dict(head)
        self._loops.append((leave, turn))
        self.context.depth += 1
        with self.context.nested() as body:
            self._assign(node.target, of_type(value, int))
            if self._run_block(node.body):
                turn.arrivals.append(self.environment)
        self.context.depth -= 1
        self._loops.pop()
        variables.close_loop(key, join(turn.arrivals), assigned)
        loop.body.append(ir.Scope(place, turn.label, body))
        self.environment = variables.at_loop_head(key, head, assigned)
        arrivals = [forget(arrival, assigned) for arrival in leave.arrivals]
        with self.context.nested() as block:
            block.append(loop)
            if self._run_block(node.orelse):
                arrivals.append(self.environment)
        self.context.block.append(ir.Scope(place, leave.label, block))
        self.environment = join(arrivals)
        return bool(arrivals)

    def _is_range(self, call: ast.Call) -> bool:
        callee = self.evaluate(call.func)
        held = callee.held if isinstance(callee, Object) else None
        is_numbas = getattr(held, "__name__", "") == "prange" and held.__module__.startswith("numba")
        return (held is range or is_numbas) and 1 <= len(call.args) <= 3 and not call.keywords

    def _jump(self, place: Place, to: _Exit) -> None:
        to.arrivals.append(self.environment)
        self.context.block.append(ir.Jump(place, to.label))

    def _return(self, place: Place, value: Value) -> None:
        if self._returned and _form(value) != _form(self._returned[0]):
            message = f"the function returns {describe(value)} here, and {describe(self._returned[0])} elsewhere"
            raise RefusalError("unsupported", message, "return the same arrays, and as many numbers, on every path")
        if self._loops and isinstance(value, Array) and value.subscripts:
            raise RefusalError(
                "unsupported", "a part of an array cannot be returned from a loop", "return its subscript"
            )
        self._returned.append(value)
        self._leave(place, "returned ", value)
        if self._loops:
            self.environment = forget(self.environment, set(self.environment))
        self._jump(place, self._exit)

    def _leave(self, place: Place, name: str, value: Value) -> None:
        """No Python variable can have these names."""
        if isinstance(value, tuple):
            for position, part in enumerate(value):
                self._leave(place, f"{name}{position} ", part)
        elif isinstance(value, Number):
            self._bind(place, (place.node.lineno, place.node.col_offset, name), name, value)

    def _collect(self, place: Place, name: str, form: Value) -> Value:
        if isinstance(form, tuple):
            return tuple(self._collect(place, f"{name}{position} ", part) for position, part in enumerate(form))
        return self.read(place, name) if isinstance(form, Number) else form


def _as_return(value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Return(value), value)


def _form(value: Value) -> object:
    return tuple(map(_form, value)) if isinstance(value, tuple) else Number if isinstance(value, Number) else value
