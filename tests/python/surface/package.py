"""The public names of a Python module."""

import inspect
from inspect import Parameter

# Users make these themselves. Tilewright makes the other classes, so their constructors are its own.
CONSTRUCTED = {"Error", "Graph", "Schedule"}


def is_public(name):
    return not name.startswith("_")


def signature_lines(name, function):
    """Each keyword has its own line, so that a new one changes no other."""
    parameters = [each.replace(annotation=Parameter.empty) for each in inspect.signature(function).parameters.values()]
    parameters = [each for each in parameters if each.name != "self"]
    keywords = [each for each in parameters if each.kind is Parameter.KEYWORD_ONLY]
    yield f"{name}{inspect.Signature([each for each in parameters if each not in keywords])}"
    yield from (f"{name}(..., {each})" for each in keywords)


def class_lines(name, kind):
    yield f"{name}: class" + (", an Exception" if issubclass(kind, Exception) else "")
    if kind.__name__ in CONSTRUCTED:
        yield from signature_lines(name, kind.__init__)
    own = [base for base in kind.__mro__ if base.__module__.startswith("tilewright")]
    for member in sorted({member for base in own for member in (*vars(base), *inspect.get_annotations(base))}):
        if is_public(member) or member == "__call__":
            yield from lines_of(f"{name}.{member}", getattr(kind, member, None))


def lines_of(name, value):
    if inspect.isclass(value):
        return class_lines(name, value)
    return signature_lines(name, value) if callable(value) else [name]


def module_lines(module):
    """What `dir` shows, so that an import which leaks is listed too. Each submodule is listed by itself."""
    for name in sorted({*filter(is_public, dir(module)), *module.__all__}):
        value = getattr(module, name)
        if not (inspect.ismodule(value) and value.__name__ == f"{module.__name__}.{name}"):
            yield from lines_of(f"{module.__name__}.{name}", value)
