"""What to say about the Python that a kernel cannot hold."""

import ast

from tilewright._jit.values import RefusalError

_USE_ARRAYS = "pass a NumPy array, or make one with np.zeros"
_USE_LOOPS = "write a `for` loop over the elements"
_DO_OUTSIDE = "do this in the caller"
_CONSTRUCTS: list[tuple[tuple[type, ...], str, str]] = [
    ((ast.While,), "a `while` loop", "write `for _ in range(limit):`, and leave it with `break`"),
    ((ast.List,), "a list", _USE_ARRAYS),
    ((ast.Dict, ast.Set), "a dict or a set", _USE_ARRAYS),
    ((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension", _USE_LOOPS),
    ((ast.Slice,), "a slice", _USE_LOOPS),
    ((ast.MatMult,), "`@`", _USE_LOOPS),
    ((ast.In, ast.NotIn), "`in`", "compare with each value, and join the tests with `or`"),
    ((ast.Is, ast.IsNot), "`is`, but with None", "compare numbers with `==`"),
    ((ast.Try, ast.TryStar, ast.Raise, ast.Assert), "exceptions or assertions", _DO_OUTSIDE),
    ((ast.With,), "`with`", _DO_OUTSIDE),
    ((ast.Import, ast.ImportFrom), "an import", "import at the top of the file"),
    ((ast.Global, ast.Nonlocal), "an assignment to an outer variable", "return the value, or store it in an array"),
    ((ast.FunctionDef, ast.Lambda, ast.ClassDef), "a definition", "define the helper outside this function"),
    ((ast.Yield, ast.YieldFrom), "`yield`", "store the values in an array"),
    ((ast.NamedExpr,), "`:=`", "assign on a line of its own"),
    ((ast.Starred,), "`*` before a sequence", "write each element"),
    ((ast.Match,), "`match`", "write `if` and `elif`"),
    ((ast.Attribute,), "an assignment to an attribute", "store the value in an array"),
    ((ast.Constant, ast.JoinedStr), "text or complex numbers", "use bools, integers and floats"),
]


def refuse_syntax(node: ast.AST) -> RefusalError:
    for types, name, hint in _CONSTRUCTS:
        if isinstance(node, types):
            return RefusalError("unsupported", f"a kernel cannot hold {name}", hint)
    hint = "use `for` over a range, `if`, assignments, arithmetic and subscripts"
    return RefusalError("unsupported", "a kernel cannot hold this", hint)


def refuse_call(name: str) -> RefusalError:
    hint = "it can call most functions on numbers from `math` and NumPy, and helpers written like itself"
    return RefusalError("unsupported", f"a kernel cannot call `{name}`", _DO_OUTSIDE if name == "print" else hint)
