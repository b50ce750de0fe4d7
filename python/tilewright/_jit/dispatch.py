"""Finds, or makes, the kernel for a call's arguments."""

from collections.abc import Sequence
from typing import Any

from tilewright._compile import compile
from tilewright._error import Error
from tilewright._jit.launcher import Launcher, make_launcher
from tilewright._jit.source import Place, Source
from tilewright._jit.translate import ArgumentType, translate, type_of
from tilewright._jit.variant import Call, Variant

# A call tries these in turn, so more would slow the calls that miss them all.
_MOST_LAUNCHERS = 24
_MOST_VARIANTS = 64


class Dispatcher:
    """`launch` is the newest launcher. Each passes the arguments that it does not serve to the one before."""

    def __init__(self, source: Source, names: list[str], options: dict[str, Any]) -> None:
        self.launch: Launcher = self._launch_anew
        self._launcher_count = 0
        self._source = source
        self._names = names
        self._options = options
        self._variants: list[tuple[dict[str, ArgumentType], Variant]] = []

    def prepare(self, arguments: Sequence[Any]) -> Call:
        types = dict(zip(self._names, map(type_of, arguments), strict=True))
        try:
            return self._find_variant(types).prepare(arguments)
        except RecursionError:
            place = Place(self._source, self._source.tree)
            hint = "give parts of long expressions names"
            raise place.error("limit", "the function nests too deeply", hint) from None

    def _find_variant(self, types: dict[str, ArgumentType]) -> Variant:
        for known_types, variant in self._variants:
            if known_types == types and variant.is_current():
                return variant
        variant = Variant(translate(self._source, types), lambda text: compile(text, **self._options))
        self._variants = [(types, variant), *self._variants[: _MOST_VARIANTS - 1]]
        return variant

    def _forget_launchers(self) -> None:
        self.launch, self._launcher_count = self._launch_anew, 0

    def _launch_anew(self, *arguments: Any) -> Any:
        call = self.prepare(arguments)

        def on_error(error: Error, *arguments: Any) -> Any:
            if not call.adapt(error):
                raise call.relocate(error) from None
            self._forget_launchers()
            return self._launch_anew(*arguments)

        if self._launcher_count >= _MOST_LAUNCHERS:
            self._forget_launchers()
        self._launcher_count += 1
        self.launch, run = make_launcher(call, arguments, self.launch, on_error)
        return run(*arguments)
