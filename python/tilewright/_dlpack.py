"""What differs between the libraries whose tensors travel by DLPack. The extension module calls these."""

import functools
import sys
from typing import Any

from tilewright._error import Error

_TYPE_NAMES = {"bool": "bool", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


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


def exchange(tensor: object) -> tuple[object, ...] | None:
    """What python/native/torch_exchange.cpp needs of PyTorch, if the tensor is one of its own."""
    torch = _torch_of(tensor)
    if not torch or not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        return None
    kinds = (torch.Tensor, torch.nn.Parameter)
    return (torch.Tensor.__dlpack_c_exchange_api__, *kinds, torch.is_grad_enabled, "requires_grad", "is_neg")


def adopt(result: Any, like: Any) -> object:
    """Makes a result a tensor of the same library as `like`, or a NumPy array where that library shows no way."""
    library = _torch_of(like) or (like.__array_namespace__() if hasattr(like, "__array_namespace__") else None)
    try:
        return getattr(library, "from_dlpack", sys.modules["numpy"].from_dlpack)(result)
    except Exception as error:
        message = f"cannot return a result as {type(like).__name__}: {error}"
        raise Error("unsupported", message, hint="pass the array to fill as out=") from error


def current_stream(tensor: Any) -> object:
    """The handle of the stream on which the library of a GPU's tensor works now, or None where that is not known."""
    if torch := _torch_of(tensor):
        # The public way builds a Stream object, which takes longer than a launch.
        quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        return quick(tensor.get_device()) if quick else torch.cuda.current_stream(tensor.device).cuda_stream
    if cupy := _cupy_of(tensor):
        with tensor.device:
            return cupy.cuda.get_current_stream().ptr
    return None


def allocate(like: Any, name: str, shape: tuple[int, ...], element_type: str) -> object:
    """A tensor for the result `name`, of the same library and on the same GPU as `like`."""
    type_name = _TYPE_NAMES[element_type]
    try:
        if torch := _torch_of(like):
            return torch.empty(shape, dtype=getattr(torch, type_name), device=like.device)
        if cupy := _cupy_of(like):
            with like.device:
                return cupy.empty(shape, type_name)
        library = like.__array_namespace__()
        return library.empty(shape, dtype=getattr(library, type_name), device=like.device)
    except Exception as error:
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            message = f"the GPU has no room for '{name}': {error}"
            own: type = type(error)
            kind = _also_of_kind(own) if _torch_of(like) else Error
            raise kind("resources", message, hint="use smaller sizes, or work on the data in parts") from error
        message = f"cannot make '{name}', of type {element_type}, as {type(like).__name__}: {error}"
        raise Error("unsupported", message, hint="pass a dense tensor to fill as out=") from error


@functools.cache
def _also_of_kind(kind: type) -> type[Error]:
    """Programs catch PyTorch's `OutOfMemoryError` in order to try again with a smaller batch."""
    members = {"__module__": "tilewright", "__reduce__": lambda error: (Error, error.args, vars(error))}
    return type(kind.__name__, (Error, kind), members)


def assign(out: Any, result: object) -> None:
    """Copies a result to an `out` on a GPU that is not dense."""
    try:
        out[...] = result
    except Exception as error:
        message = f"cannot copy a result into {type(out).__name__}: {error}"
        raise Error("unsupported", message, hint="pass a dense tensor as out=") from error


def _cupy_of(tensor: object) -> Any:
    cupy = sys.modules.get("cupy")
    return cupy if cupy and isinstance(tensor, cupy.ndarray) else None


def _torch_of(tensor: object) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(tensor, torch.Tensor) else None


def _export_by_protocol(tensor: Any) -> object:
    # Unless told otherwise, a library makes the default stream wait for its own. A kernel runs on CuPy's own.
    ordering = {"stream": -1} if _cupy_of(tensor) else {}
    try:
        return tensor.__dlpack__(max_version=(1, 1), **ordering)
    except TypeError:
        return tensor.__dlpack__(**ordering)


def _export_from_torch(torch: Any, tensor: Any, name: str, written: bool) -> object:
    """Takes PyTorch's own quick route, which checks nothing, so that what it would lose is checked here."""
    if not (tensor.is_cpu or tensor.is_cuda):
        message = f"'{name}' is on {tensor.device}, which is neither the CPU nor a CUDA GPU"
        raise Error("device", message, hint="pass its .cpu()")
    if tensor.requires_grad and torch.is_grad_enabled():
        message = f"'{name}' requires a gradient, and a kernel records none"
        raise Error("unsupported", message, hint="pass its .detach(), or call under torch.no_grad()")
    if tensor.is_neg():
        raise Error("type", f"'{name}' holds a negation that is not yet applied", hint="pass its .resolve_neg()")
    if written and not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)
    return torch.utils.dlpack.to_dlpack(tensor)
