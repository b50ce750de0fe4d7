from typing import Any, final

__version__: str

@final
class Kernel:
    """A kernel from `compile` or `load`. Any number of threads may call it."""

    @property
    def name(self) -> str: ...
    @property
    def source(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def threads(self) -> int: ...
    def __call__(self, /, *arguments: Any, out: Any = None, **sizes: int) -> Any:
        """Takes tensors and scalars in order, and sizes by name. Returns None, one result, or a tuple."""

def make_kernel(
    source: tuple[bytes, bytes],
    kernel: bytes | None,
    target: bytes | None,
    schedule: tuple[bytes, bytes] | None,
    threads: int | None,
    tile: bytes | None,
    precision: bytes,
    reduction: object,
    /,
) -> Kernel: ...
def emit_loops(kernel: Kernel, shapes: list[tuple[int, ...]], sizes: dict[str, int], /) -> str: ...
def run_command(arguments: list[bytes], /) -> int: ...
