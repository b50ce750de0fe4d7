"""Translates Python functions of plain loops to the kernel language.

`source` finds a function's syntax tree. `translate` walks it, with `statements` and `expressions`, until the types in
`variables` stand still, and gives the tree of `ir`. `jumps`, `narrowing` and `accumulations` rewrite that, `printer`
prints it, `variant` compiles it, and `dispatch` and `launcher` call it.
"""

from tilewright._jit.function import JitFunction, jit

__all__ = ["JitFunction", "jit"]
