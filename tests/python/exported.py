"""Builds C libraries, and calls them through ctypes with the types that their headers declare."""

import ctypes
import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np

COMMAND = os.environ.get("TILEWRIGHT_TEST_COMMAND") or Path(sysconfig.get_path("scripts"), "tilewright")
# They are part of the ABI, so they are written out here.
TYPE, SHAPE, BOUNDS, INDEX, RESOURCES, UNSUPPORTED, DEVICE, CRASH, LIMIT = 3, 4, 5, 6, 8, 9, 10, 12, 15

Allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
Deallocate = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
ParallelFor = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, Task, ctypes.c_void_p)


class Context(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("threads", ctypes.c_int32),
        ("user", ctypes.c_void_p),
        ("allocate", Allocate),
        ("deallocate", Deallocate),
        ("parallel_for", ParallelFor),
        ("stream", ctypes.c_void_p),
        ("error", ctypes.c_void_p),
        ("error_bytes", ctypes.c_int64),
    )


def build(folder, source, *options, name="own"):
    """`source` is a kernel's text or a model. Gives the command's report."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}.{'tw' if isinstance(source, str) else 'onnx'}"
    file.write_bytes(source.encode() if isinstance(source, str) else source.SerializeToString())
    result = subprocess.run([COMMAND, "build", file, "-o", folder, "--json", *options], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


class Library:
    """`library.kernel(*arguments, **context)` gives the status, and leaves any text in `library.error`."""

    def __init__(self, folder, source, *options):
        self.report = build(folder, source, *options)
        self.header = (folder / "own.h").read_text()
        self.code = ctypes.CDLL(str(folder / "libown.so"))

    def __getattr__(self, kernel):
        function = self.code[f"own_{kernel}"]
        declared = re.search(rf"^int own_{kernel}\((.*?)\);", re.sub(r"/\*.*?\*/", "", self.header), re.M | re.S)[1]
        function.argtypes = [
            ctypes.c_void_p if "*" in kind else getattr(ctypes, "c_" + kind.strip().removesuffix("_t"))
            for kind in declared.split(",")
        ]

        def call(*arguments, **settings):
            text = ctypes.create_string_buffer(256)
            context = Context(**{"version": 1, "error": ctypes.addressof(text), "error_bytes": len(text)} | settings)
            values = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)
            status = function(ctypes.byref(context), *values)
            self.error = text.value.decode()
            return status

        return call


def whole_numbers(*shape, kind=np.float32):
    """Sums of their products are exact in any order."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(kind)


def run_tool(*arguments, **settings):
    """Without the sanitizer that the tests themselves may be under. Gives what it printed."""
    environment = {name: value for name, value in os.environ.items() if name not in ("LD_PRELOAD", "ASAN_OPTIONS")}
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=300, env=environment, **settings)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout
