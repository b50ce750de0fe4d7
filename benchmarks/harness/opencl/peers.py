"""The peers for f32 matmul on an OpenCL device: CLBlast, and one work-item for each element of the result."""

import ctypes
import ctypes.util
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from ..problem import Array, Contender
from ..results import BenchmarkError

CLBLAST = "CLBlast"
PLAIN = "plain"

_PLAIN_SOURCE = b"""
__kernel void matmul(__global const float* a, __global const float* b, __global float* c, int n, int depth) {
  const int j = get_global_id(0), i = get_global_id(1);
  float total = 0;
  for (int k = 0; k < depth; ++k) total += a[i * depth + k] * b[k * n + j];
  c[i * n + j] = total;
}
"""

_MOST_HANDLES = 64
_ALL_DEVICE_TYPES = c_uint64(0xFFFFFFFF)
_DEVICE_NAME = 0x102B
_COPY_HOST_MEMORY = c_uint64(1 << 5)
_ROW_MAJOR = 101
_NOT_TRANSPOSED = 111


def _library(name: str, package: str) -> Any:
    path = ctypes.util.find_library(name)
    if path is None:
        raise BenchmarkError(f"lib{name} is missing; on Debian, install {package}")
    return ctypes.CDLL(path)


class Device:
    """A context and a queue of the peers' own, on the device that has this name."""

    def __init__(self, name: str) -> None:
        self._opencl = _library("OpenCL", "ocl-icd-opencl-dev")
        self._clblast = _library("clblast", "libclblast-dev")
        device = next((device for device in self._devices() if self._name_of(device) == name), None)
        if device is None:
            raise BenchmarkError(f"no OpenCL device is called '{name}'")
        self._context = self._create("Context", None, 1, byref(device), None, None)
        self._queue = self._create("CommandQueue", self._context, device, c_uint64(0))
        program = self._create("ProgramWithSource", self._context, 1, byref(c_char_p(_PLAIN_SOURCE)), None)
        self._call("BuildProgram", program, 1, byref(device), b"", None, None)
        self._plain = self._create("Kernel", program, b"matmul")

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._opencl, f"cl{function}")(*arguments):
            raise BenchmarkError(f"cl{function} gave {status}")

    def _create(self, kind: str, *arguments: object) -> c_void_p:
        function, status = getattr(self._opencl, f"clCreate{kind}"), c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(status)))
        if status.value:
            raise BenchmarkError(f"clCreate{kind} gave {status.value}")
        return handle

    def _devices(self) -> Iterator[c_void_p]:
        platforms, count = (c_void_p * _MOST_HANDLES)(), c_uint()
        self._call("GetPlatformIDs", _MOST_HANDLES, platforms, byref(count))
        for platform in filter(None, platforms):
            devices = (c_void_p * _MOST_HANDLES)()
            # It fails for a platform with no device, and leaves the list empty.
            self._opencl.clGetDeviceIDs(c_void_p(platform), _ALL_DEVICE_TYPES, _MOST_HANDLES, devices, byref(count))
            yield from map(c_void_p, filter(None, devices))

    def _name_of(self, device: c_void_p) -> str:
        name = ctypes.create_string_buffer(1024)
        self._call("GetDeviceInfo", device, _DEVICE_NAME, c_size_t(len(name)), name, None)
        return name.value.decode().strip()

    def _upload(self, array: Array) -> c_void_p:
        place = c_void_p(array.ctypes.data)
        return self._create("Buffer", self._context, _COPY_HOST_MEMORY, c_size_t(array.nbytes), place)

    @contextmanager
    def matmul_peers(self, a: Array, b: Array) -> Iterator[list[Contender]]:
        """Their matrices stay on the device, and each call waits for its product."""
        (m, k), n = a.shape, b.shape[1]
        zeros = np.zeros((m, n), np.float32)
        left, right, clblast_product, plain_product = buffers = [self._upload(x) for x in (a, b, zeros, zeros)]

        def download(product: c_void_p) -> Array:
            result = np.empty_like(zeros)
            span = (c_size_t(0), c_size_t(result.nbytes), c_void_p(result.ctypes.data))
            self._call("EnqueueReadBuffer", self._queue, product, 1, *span, 0, None, None)
            return result

        def clblast() -> c_void_p:
            def matrix(buffer: c_void_p, row_length: int) -> tuple[object, ...]:
                return buffer, c_size_t(0), c_size_t(row_length)

            form = (_ROW_MAJOR, _NOT_TRANSPOSED, _NOT_TRANSPOSED, *map(c_size_t, (m, n, k)))
            terms = (c_float(1), *matrix(left, k), *matrix(right, n), c_float(0), *matrix(clblast_product, n))
            if status := self._clblast.CLBlastSgemm(*form, *terms, byref(self._queue), None):
                raise BenchmarkError(f"CLBlastSgemm gave {status}")
            self._call("Finish", self._queue)
            return clblast_product

        def plain() -> c_void_p:
            grid = (c_size_t * 2)(n, m)
            self._call("EnqueueNDRangeKernel", self._queue, self._plain, 2, None, grid, None, 0, None, None)
            self._call("Finish", self._queue)
            return plain_product

        values: tuple[c_void_p | c_int, ...] = (left, right, plain_product, c_int(n), c_int(k))
        for position, value in enumerate(values):
            self._call("SetKernelArg", self._plain, position, c_size_t(ctypes.sizeof(value)), byref(value))
        try:
            yield [Contender(CLBLAST, clblast, download), Contender(PLAIN, plain, download)]
        finally:
            for buffer in buffers:
                self._call("ReleaseMemObject", buffer)
