"""What differs between the libraries whose tensors travel by DLPack. The extension module calls these."""

import sys
from typing import Any

from tilewright._error import Error


def export(tensor: Any, name: str, written: bool) -> object:
    """The DLPack capsule of the argument `name`."""
    torch = _torch_of(tensor)
    try:
        return _export_from_torch(torch, tensor, name, written) if torch else _export_by_protocol(tensor)
    except Error:
        raise
    except Exception as error:
        raise Error(
            "type", f"cannot take '{name}' by DLPack: {error}", hint="pass a dense tensor of numbers"
        ) from error


def adopt(result: Any, like: Any) -> object:
    """Makes a result a tensor of the same library as `like`, or a NumPy array where that library shows no way."""
    library = _torch_of(like) or (like.__array_namespace__() if hasattr(like, "__array_namespace__") else None)
    try:
        return getattr(library, "from_dlpack", sys.modules["numpy"].from_dlpack)(result)
    except Exception as error:
        message = f"cannot return a result as {type(like).__name__}: {error}"
        raise Error("unsupported", message, hint="pass the array to fill as out=") from error


def _torch_of(tensor: object) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(tensor, torch.Tensor) else None


def _export_by_protocol(tensor: Any) -> object:
    try:
        return tensor.__dlpack__(max_version=(1, 1))
    except TypeError:
        return tensor.__dlpack__()


def _export_from_torch(torch: Any, tensor: Any, name: str, written: bool) -> object:
    """Takes PyTorch's own quick route, which checks nothing, so that what it would lose is checked here."""
    if not tensor.is_cpu:
        raise Error("device", f"'{name}' is on {tensor.device}, and the kernel runs on the CPU", hint="pass its .cpu()")
    if tensor.requires_grad and torch.is_grad_enabled():
        message = f"'{name}' requires a gradient, and a kernel records none"
        raise Error("unsupported", message, hint="pass its .detach(), or call under torch.no_grad()")
    if tensor.is_neg():
        raise Error("type", f"'{name}' holds a negation that is not yet applied", hint="pass its .resolve_neg()")
    if written and not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)
    return torch.utils.dlpack.to_dlpack(tensor)
