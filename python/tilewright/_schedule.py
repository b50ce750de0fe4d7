"""Chained calls that write a schedule's text."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Self, SupportsIndex

from tilewright._error import Error

# A whole number, or a hole as "$name".
_Number = SupportsIndex | str
_Names = str | Sequence[str]

_ONE_WORD = re.compile(r'(?!")[^\x00-\x20#]+')
_WORD_HINT = "give each name apart; none can be empty, start with a quote, or hold a space, a control character or `#`"


class Schedule:
    """A schedule, written a step at a time.

    Each method appends the step of its name and returns this same object, and `str` gives the text. The steps are
    checked against a kernel when it is first called. A level is an axis or a loop, such as "C.i" or "rows", and any
    argument may use a hole, as "$name".

    Args:
        text: Steps to start from.
    """

    __module__ = "tilewright"
    __slots__ = ("_text",)

    def __init__(self, text: str = "") -> None:
        if not isinstance(text, str):
            raise Error("type", f"'text' must be a str, not {type(text).__name__}")
        self._text = text if not text or text.endswith("\n") else text + "\n"

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"tilewright.Schedule({self._text!r})"

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)

    def choose(self, name: str, values: Iterable[_Number], default: _Number | None = None) -> Self:
        """Declares a hole with these values. Its default is the first, unless one is given."""
        return self._add("choose", name, "from", *_each(values), *_option("default", default))

    def choose_dividing(self, name: str, whole: _Number, default: _Number | None = None) -> Self:
        """Declares a hole over the divisors of an axis, a number or a hole. It takes the largest up to `default`."""
        return self._add("choose", name, "dividing", whole, *_option("default", default))

    def split(self, levels: _Names, by: _Number, name: str) -> Self:
        """Adds a loop `name`, each turn of which does `by` points of a level, or of neighbouring operations' axes."""
        return self._add("split", *_each(levels), "by", by, "as", name)

    def tile(self, levels: Sequence[str], by: Sequence[_Number], names: Sequence[str]) -> Self:
        """Splits each level by its size, and puts the new loops outside them all."""
        return self._add("tile", *_each(levels), "by", *_each(by), "as", *_each(names))

    def reorder(self, *levels: str) -> Self:
        """Puts levels of one nest in this order, outermost first."""
        return self._add("reorder", *levels)

    def fuse(self, levels: Sequence[str], name: str) -> Self:
        """Replaces levels, outermost first, by one over all their points."""
        return self._add("fuse", *_each(levels), "as", name)

    def unfuse(self, axis: str, by: _Number, name: str) -> Self:
        """Leaves `by` points in the axis, and adds an axis `name` outside it."""
        return self._add("unfuse", axis, "by", by, "as", name)

    def skew(self, level: str, along: str, by: _Number) -> Self:
        """Adds `by` times the index of the outer level `along` to a level's own."""
        return self._add("skew", level, "along", along, "by", by)

    def distribute(self, loop: str) -> Self:
        """Gives each statement in a loop its own copy of the loop."""
        return self._add("distribute", loop)

    def parallel(self, *levels: str) -> Self:
        """Runs the turns of perfectly nested levels on a CPU's threads, or on a GPU's blocks."""
        return self._add("parallel", *levels)

    def vectorize(self, level: str, by: _Number) -> Self:
        """Computes `by` points in each instruction."""
        return self._add("vectorize", level, "by", by)

    def unroll(self, level: str, by: _Number) -> Self:
        """Does `by` points, or vectors, in each turn."""
        return self._add("unroll", level, "by", by)

    def compute_at(self, op: str, level: str) -> Self:
        """Computes, in each turn of a level, the part of an intermediate that the turn reads."""
        return self._add("compute_at", op, level)

    def inline(self, op: str) -> Self:
        """Computes an intermediate wherever it is read."""
        return self._add("inline", op)

    def compute_inline(self, op: str) -> Self:
        """`inline`, under its name in C++ and in TVM."""
        return self.inline(op)

    def cache_read(
        self,
        operand: str,
        name: str,
        *,
        at: str | None = None,
        type: str | None = None,
        align: _Number | None = None,
        layout: _Names | None = None,
    ) -> Self:
        """Computes "OP.OPERAND" into a buffer first, or copies what each turn of the level `at` reads of a tensor."""
        options = (*_option("at", at), *_option("type", type), *_option("align", align))
        dimensions = () if layout is None else ("layout", *_each(layout))
        return self._add("cache_read", operand, "as", name, *options, *dimensions)

    def cache_write(self, op: str, name: str) -> Self:
        """Points an operation at a buffer, which a new operation `name` stores."""
        return self._add("cache_write", op, "as", name)

    def keep(self, tensor: str, name: str) -> Self:
        """Holds what an operation touches of "OP.TENSOR" in a buffer that the operations after it read too."""
        return self._add("keep", tensor, "as", name)

    def arrange(self, op: str, layout: _Names) -> Self:
        """Sets the storage order of the intermediate that an operation writes."""
        return self._add("arrange", op, "layout", *_each(layout))

    def overlay(self, tensor: str) -> Self:
        """Keeps the intermediate "OP.TENSOR" in the memory of the tensor that the operation defines from it."""
        return self._add("overlay", tensor)

    def factor(self, axis: str, by: _Number, name: str) -> Self:
        """Reduces each `by` points of an axis apart. A new operation `name` combines the parts."""
        return self._add("factor", axis, "by", by, "as", name)

    def online(self, axis: str, by: _Number, name: str) -> Self:
        """Computes a maximum and the sums that it weights in one loop, `by` points at a time."""
        return self._add("online", axis, "by", by, "as", name)

    def polyhedral(
        self,
        first: str,
        to: str | None = None,
        *,
        cache: _Number | None = None,
        threads: _Number | None = None,
        blocks: _Number | None = None,
        tiles: Iterable[Sequence[_Number]] = (),
        budget: _Number | None = None,
    ) -> Self:
        """Reschedules the statements from `first` to `to` by their dependences. `tiles` has each level's sizes."""
        options = (*_option("to", to), *_option("cache", cache), *_option("threads", threads))
        levels = (word for sizes in _each(tiles) for word in ("tile", *_each(sizes)))
        return self._add("polyhedral", first, *options, *_option("blocks", blocks), *levels, *_option("budget", budget))

    def pair(self, axis: str) -> Self:
        """On a CPU, takes two terms at a time of a sum of products of small integers."""
        return self._add("pair", axis)

    def prefetch(self, tensor: str, along: str, by: _Number) -> Self:
        """On a CPU, asks for "OP.TENSOR" `by` points of an axis, or turns of a loop, ahead."""
        return self._add("prefetch", tensor, "along", along, "by", by)

    def stream(self, op: str) -> Self:
        """On a CPU, stores around the cache."""
        return self._add("stream", op)

    def bind(self, levels: _Names, to: str) -> Self:
        """On a GPU, gives each turn to one of the "blocks", "threads", "warps" or "warpgroups"."""
        return self._add("bind", *_each(levels), "to", to)

    def spread(self, level: str, over: _Number) -> Self:
        """On a GPU, shares a level among `over` threads."""
        return self._add("spread", level, "over", over)

    def atomic(self, op: str) -> Self:
        """On a GPU, makes an update atomic."""
        return self._add("atomic", op)

    def privatize(self, op: str, name: str) -> Self:
        """On a GPU, points an atomic update at a copy of its target, which a new operation `name` merges."""
        return self._add("privatize", op, "as", name)

    def elect(self, op: str, name: str) -> Self:
        """On a GPU, lets only the last point that stores each element do so, so that all can run at once."""
        return self._add("elect", op, "as", name)

    def interleave(self, index: str, by: _Number, name: str) -> Self:
        """On a GPU, deals the terms along "OP.INDEX" among the `by` points of a new reduced axis."""
        return self._add("interleave", index, "by", by, "as", name)

    def batch(self, loops: _Names, by: _Number, name: str) -> Self:
        """On a GPU, merges nested loops into the first, which does `by` turns for each turn of `name`."""
        return self._add("batch", *_each(loops), "by", by, "as", name)

    def instruction(self, op: str, shape: str) -> Self:
        """On a GPU, computes a contraction with the matrix instruction of a shape such as "16x8x16"."""
        return self._add("instruction", op, shape)

    def pipeline(self, loop: str, by: _Number) -> Self:
        """On a GPU, has the operands of `by` turns in memory, or on their way, at once."""
        return self._add("pipeline", loop, "by", by)

    def group(self, loop: str, by: _Number) -> Self:
        """On a GPU, visits `by` turns of a parallel loop together, for each turn of the next."""
        return self._add("group", loop, "by", by)

    def persist(self, loop: str, by: _Number | None = None) -> Self:
        """On a GPU, lets blocks stay and take turn after turn, `by` at once."""
        return self._add("persist", loop, *_option("by", by))

    def _add(self, verb: str, *arguments: object) -> Self:
        self._text += " ".join([verb, *(_word(verb, argument) for argument in arguments)]) + "\n"
        return self


def _each(items: object) -> Iterable[object]:
    # Bytes would pass for numbers, and a set has no order.
    if isinstance(items, Iterable) and not isinstance(items, str | bytes | set | frozenset):
        return items
    return (items,)


def _option(keyword: str, value: object) -> tuple[object, ...]:
    return () if value is None else (keyword, value)


def _word(verb: str, argument: object) -> str:
    if isinstance(argument, str):
        if not _ONE_WORD.fullmatch(argument):
            raise Error("schedule", f"{verb}: {argument!r} is not one plain word", hint=_WORD_HINT)
        return argument
    try:
        if isinstance(argument, SupportsIndex) and not isinstance(argument, bool):
            return str(operator.index(argument))
    except (TypeError, ValueError):
        pass
    raise Error("type", f"{verb}: expected a str or a whole number, not this {type(argument).__name__}")
