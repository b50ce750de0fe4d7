"""Tensors in the stand-in driver's memory, with as much of PyTorch and of CuPy as a kernel's call touches."""

import contextlib
import ctypes
import types

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
DLPACK_CUDA = 2


def call(function, *arguments):
    result = getattr(driver, function)(*(ctypes.c_size_t(a) if isinstance(a, int) else a for a in arguments))
    if result == 2:
        raise MemoryError(function)
    assert result == 0, f"{function} gave {result}"


def fetch(function, *arguments, last=False):
    value = ctypes.c_size_t()
    call(function, *((*arguments, ctypes.byref(value)) if last else (ctypes.byref(value), *arguments)))
    return value.value


def calls(function):
    return driver.stand_in_calls(function.encode())


@contextlib.contextmanager
def context(gpu):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", fetch("cuDevicePrimaryCtxRetain", gpu))
    try:
        yield
    finally:
        fetch("cuCtxPopCurrent_v2")


@contextlib.contextmanager
def relaxed():
    mode = ctypes.c_int(2)
    call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))


def free_bytes(gpu=0):
    with context(gpu):
        return fetch("cuMemGetInfo_v2", ctypes.byref(ctypes.c_size_t()))


def new_stream(gpu=0):
    with context(gpu):
        return fetch("cuStreamCreate", 1)


@contextlib.contextmanager
def capture(stream, gpu=0):
    """Gives a function that launches the graph, once the capture has ended."""

    def replay():
        with context(gpu):
            call("cuGraphLaunch", graph, stream)

    with context(gpu):
        call("cuStreamBeginCapture_v2", stream, 0)
    try:
        yield replay
    finally:
        with context(gpu):
            graph = fetch("cuGraphInstantiateWithFlags", fetch("cuStreamEndCapture", stream, last=True), 0)


class Device(contextlib.AbstractContextManager):
    def __init__(self, index):
        self.index = index

    def __exit__(self, *_):
        pass


class Tensor:
    """Of a library that has only DLPack. `view` gives the layout; reading through it would be a crash."""

    stream = 0  # the library's current one
    has_unsigned_strides = False

    def __init__(self, view, gpu, base):
        self.view, self.device, self.base = view, Device(gpu), base

    @classmethod
    def empty(cls, shape, dtype, device):
        size = max(int(np.prod(shape)) * np.dtype(dtype).itemsize, 1)
        with context(device.index), relaxed():
            base = np.frombuffer((ctypes.c_char * size).from_address(fetch("cuMemAlloc_v2", size)), np.uint8)
        return cls(np.ndarray(shape, dtype, base), device.index, base)

    @classmethod
    def of(cls, array, gpu=0):
        tensor = cls.empty(np.shape(array), array.dtype, Device(gpu))
        tensor.upload(np.ascontiguousarray(array))
        return tensor

    def upload(self, whole):
        """Like a real library, it only gives its stream the work."""
        if whole.size:
            with context(self.device.index):
                call("cuMemcpyHtoDAsync_v2", self.base.ctypes.data, whole.ctypes.data, whole.nbytes, self.stream)

    def download(self):
        whole = np.empty_like(self.base)
        with context(self.device.index):
            call("cuMemcpyDtoHAsync_v2", whole.ctypes.data, self.base.ctypes.data, whole.nbytes, self.stream)
        offset = self.view.ctypes.data - self.base.ctypes.data
        return whole, np.ndarray(self.view.shape, self.view.dtype, whole, offset, self.view.strides)

    def numpy(self):
        return self.download()[1]

    def tolist(self):
        return self.numpy().tolist()

    def __getitem__(self, index):
        return type(self)(self.view[index], self.device.index, self.base)

    def __setitem__(self, index, other):
        whole, view = self.download()
        view[index] = other.numpy()
        self.upload(whole)

    def capsule(self):
        capsule = self.view.__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int * 2).from_address(tensor + 8)[:] = DLPACK_CUDA, self.device.index
        if self.has_unsigned_strides and (address := ctypes.c_size_t.from_address(tensor + 32).value):
            strides = (ctypes.c_uint64 * self.view.ndim).from_address(address)
            strides[:] = [stride % 2**64 // self.view.itemsize for stride in self.view.strides]
        return capsule

    def __dlpack__(self, stream=None, max_version=None):
        if stream != -1 and self.stream:
            with context(self.device.index):
                call("cuStreamSynchronize", self.stream)
        return self.capsule()


class StandardTensor(Tensor):
    """Of a library that follows the array API standard."""

    def __array_namespace__(self):
        return types.SimpleNamespace(empty=self.empty, float32=np.float32)


class TorchTensor(Tensor):
    is_cpu, is_cuda, requires_grad = False, True, False

    def get_device(self):
        return self.device.index

    def is_neg(self):
        return False

    def is_inference(self):
        return True


class CupyArray(Tensor):
    has_unsigned_strides = True  # a fault of CuPy 14


def module(**members):
    return types.SimpleNamespace(**members)


torch = module(
    Tensor=TorchTensor,
    empty=TorchTensor.empty,
    float16=np.float16,
    float32=np.float32,
    int32=np.int32,
    _C=module(_cuda_getCurrentRawStream=lambda gpu: TorchTensor.stream),
    cuda=module(current_stream=lambda device: module(cuda_stream=TorchTensor.stream)),
    utils=module(dlpack=module(to_dlpack=Tensor.capsule)),
)

cupy = module(
    ndarray=CupyArray,
    empty=lambda shape, dtype: CupyArray.empty(shape, dtype, Device(0)),
    cuda=module(get_current_stream=lambda: module(ptr=CupyArray.stream)),
)
