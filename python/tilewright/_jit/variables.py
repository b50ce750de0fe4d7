"""Which assignments reach each use of a local, and what types they bring.

Assignments that reach a common use are one variable of the kernel. A name that is reused for something else is
another, with a type and a scope of its own.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from tilewright._jit import ir
from tilewright._jit.values import Kinds, Number, Value, either, merged, storage_type

# A longer expression is given a variable, though its value is known: a chain of them could double at each step.
_LARGEST_KNOWN = 100


@dataclass(eq=False)
class Definition:
    name: str
    kinds: Kinds = frozenset()  # none, for what is not a number
    group: list["Definition"] = field(default_factory=list)  # one list for all that share a variable
    may_be_missed: bool = False  # by a use, as Python's UnboundLocalError would show


@dataclass(frozen=True)
class Binding:
    definitions: frozenset[Definition]
    known: Value | None = None  # stands in for the variable, which keeps subscripts and bounds affine
    may_be_unset: bool = False


Environment = dict[str, Binding]


def is_worth_knowing(number: Number) -> bool:
    size = sum(1 for _ in ir.parts(number.expression))
    return ir.is_steady(number.expression) and size <= (_LARGEST_KNOWN if number.type in ("i64", "bool") else 1)


def join(environments: list[Environment], condition: ir.Expression | None = None) -> Environment:
    """Where paths meet. A condition, if there is one, chose the first of two."""
    joined = {}
    for name in {name: None for environment in environments for name in environment}:
        bindings = [environment[name] for environment in environments if name in environment]
        is_partial = len(bindings) < len(environments)
        first, last = bindings[0].known, bindings[-1].known
        known = first if all(binding.known == first for binding in bindings) else None
        if known is None and condition and isinstance(first, Number) and isinstance(last, Number):
            known = either(condition, first, last)
            known = known if is_worth_knowing(known) else None
        joined[name] = Binding(
            frozenset().union(*(binding.definitions for binding in bindings)),
            None if is_partial else known,
            is_partial or any(binding.may_be_unset for binding in bindings),
        )
    return joined


def forget(environment: Environment, names: set[str]) -> Environment:
    """For a jump out of a loop, whose index may be part of what is known."""
    return {name: replace(binding, known=None) if name in names else binding for name, binding in environment.items()}


class Variables:
    """What the walks over a function have found so far. It only grows, and the walk that adds nothing is the last."""

    def __init__(self) -> None:
        self.has_grown = False
        self._walks = 0
        self._definitions: dict[Hashable, Definition] = {}
        self._back_edges: dict[Hashable, dict[str, frozenset[Definition]]] = {}
        self._symbols: dict[Definition, ir.Symbol] = {}
        self.flags: dict[ir.Symbol, ir.Symbol] = {}  # say whether the variables that may be unset have been set

    @property
    def is_first_walk(self) -> bool:
        return self._walks == 1

    def start_walk(self) -> None:
        self._walks += 1
        self.has_grown = False
        self._symbols = {}
        self.flags = {}

    def define(self, key: Hashable, name: str, kinds: Kinds) -> Definition:
        definition = self._definitions.get(key)
        if definition is None:
            definition = self._definitions[key] = Definition(name)
            definition.group.append(definition)
        # A NaN equals nothing, so the sets are compared as text.
        fresh = [kind for kind in kinds if repr(kind) not in map(repr, definition.kinds)]
        if (grown := merged([*definition.kinds, *fresh])) != definition.kinds:
            definition.kinds = grown
            self.has_grown = True
        return definition

    def use(self, binding: Binding) -> tuple[ir.Symbol, Kinds]:
        first, *others = binding.definitions
        for other in others:
            if other.group is not first.group:
                first.group += other.group
                for member in other.group:
                    member.group = first.group
                self.has_grown = True
        if binding.may_be_unset and not any(member.may_be_missed for member in first.group):
            first.may_be_missed = self.has_grown = True
        return self.symbol_of(first), merged(_kinds_of(binding.definitions))

    def symbol_of(self, definition: Definition) -> ir.Symbol:
        group = definition.group
        if group[0] not in self._symbols:
            symbol = ir.Symbol(definition.name, storage_type(_kinds_of(group)), ir.Role.VARIABLE)
            self._symbols[group[0]] = symbol
            if any(member.may_be_missed for member in group):
                self.flags[symbol] = ir.Symbol(f"{definition.name}_is_set", "bool", ir.Role.VARIABLE)
        return self._symbols[group[0]]

    def at_loop_head(self, key: Hashable, entry: Environment, assigned: set[str]) -> Environment:
        head = dict(entry)
        for name in assigned:
            around = self._back_edges.get(key, {}).get(name, frozenset())
            before = entry.get(name, Binding(frozenset(), may_be_unset=True))
            head[name] = Binding(before.definitions | around, None, before.may_be_unset)
        return head

    def close_loop(self, key: Hashable, end: Environment, assigned: set[str]) -> None:
        edges = self._back_edges.setdefault(key, {})
        for name in assigned & end.keys():
            if not end[name].definitions <= edges.setdefault(name, frozenset()):
                edges[name] |= end[name].definitions
                self.has_grown = True


def _kinds_of(definitions: Iterable[Definition]) -> Kinds:
    return frozenset().union(*(definition.kinds for definition in definitions))
