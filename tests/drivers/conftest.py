"""These tests need a process of their own, whose only drivers are the stand-ins.

tests/python/test_gpu_drivers.py starts it.
"""

import ctypes
import gc
import os
from contextlib import contextmanager

import numpy as np
import pytest

import pliant
from tools.stand_in import add_twin

pointer, size = ctypes.c_void_p, ctypes.c_size_t

#: What the tests call themselves, in CUDA and in HIP.
SYMBOLS = {
    "init": ("cuInit", "hipInit"),
    "retain": ("cuDevicePrimaryCtxRetain", "hipDevicePrimaryCtxRetain"),
    "get_context": ("cuCtxGetCurrent", "hipCtxGetCurrent"),
    "set_context": ("cuCtxSetCurrent", "hipCtxSetCurrent"),
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "pin": ("cuMemHostAlloc", "hipHostMalloc"),
    "free": ("cuMemFree_v2", "hipFree"),
    "unpin": ("cuMemFreeHost", "hipHostFree"),
    "upload": ("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"),
    "download": ("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"),
    "copy_lines": ("cuMemcpy3DAsync_v2", "hipMemcpy2DAsync"),
    "create_stream": ("cuStreamCreate", "hipStreamCreateWithFlags"),
    "wait": ("cuStreamSynchronize", "hipStreamSynchronize"),
    "wait_for_device": ("cuCtxSynchronize", "hipDeviceSynchronize"),
    "load": ("cuModuleLoadDataEx", "hipModuleLoadDataEx"),
    "unload": ("cuModuleUnload", "hipModuleUnload"),
    "get_function": ("cuModuleGetFunction", "hipModuleGetFunction"),
    "launch": ("cuLaunchKernel", "hipModuleLaunchKernel"),
}


class Tensor(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", pointer),
        ("deleter", pointer),
        ("flags", ctypes.c_uint64),
        ("data", pointer),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", pointer),
        ("offset", ctypes.c_uint64),
    )


CAPSULE = b"dltensor_versioned"
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(Tensor)


class Foreign:
    """Another library's read-only vector of f32, which is written only on the stream it is told."""

    def __init__(self, driver, values, address, device, offset=0):
        self.driver, self.values, self.address, self.device = driver, values, address, device
        self.shape = (ctypes.c_int64 * 1)(len(values))
        self.tensor = Tensor(
            (1, 0), None, None, 1, address, device, 1, (2, 32, 1, 0), self.shape, None, offset
        )

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, max_version, stream=None):
        self.stream = stream
        start = self.address + self.tensor.offset
        if stream is None:
            ctypes.memmove(start, self.values.ctypes.data, self.values.nbytes)
        else:
            with self.driver.on(self.driver.index_of[self.address]):
                self.driver.upload(start, self.values, stream)
        return ctypes.pythonapi.PyCapsule_New(ctypes.byref(self.tensor), CAPSULE, None)


class Driver:
    """A stand-in, used as another library in the process would use it."""

    def __init__(self, target):
        self.target, self.is_cuda = target, target.startswith("sm_")
        self.type = 2 if self.is_cuda else 10
        self.library = ctypes.CDLL("libcuda.so.1" if self.is_cuda else "libamdhip64.so.6")
        self.library.standInGet.restype = ctypes.c_int64
        self.index_of, self.files = {}, {}
        self.call("init", 0)

    def symbol(self, name):
        return SYMBOLS[name][not self.is_cuda] if name in SYMBOLS else name

    def __getitem__(self, name):
        return self.library.standInGet(self.symbol(name).encode())

    def __setitem__(self, name, value):
        self.library.standInSet(name.encode(), ctypes.c_int64(value))

    @contextmanager
    def counting(self, *names):
        counts = {name: -self[name] for name in names}
        yield counts
        for name in names:
            counts[name] += self[name]

    def status(self, name, *arguments):
        words = [size(it) if isinstance(it, int) else it for it in arguments]
        return getattr(self.library, self.symbol(name))(*words)

    def call(self, name, *arguments):
        assert self.status(name, *arguments) == 0

    def make(self, name, *arguments):
        made = pointer()
        self.call(name, ctypes.byref(made), *arguments)
        return made.value or 0

    @contextmanager
    def on(self, index):
        previous = self.make("get_context")
        self.call("set_context", self.make("retain", index))
        yield
        self.call("set_context", previous)

    def stream(self, index=0):
        with self.on(index):
            return self.make("create_stream", 1)

    def upload(self, address, array, stream):
        self.call("upload", address, array.ctypes.data, array.nbytes, stream)

    @contextmanager
    def foreign(self, values, index=0, memory="device", offset=0):
        allocate, free, flags, device = {
            "device": ("allocate", "free", [], (self.type, index)),
            "pinned": ("pin", "unpin", [0], (self.type + 1, 0)),
            "managed": ("cuMemAllocManaged", "free", [1], (13, 0)),
        }[memory]
        with self.on(index):
            address = self.make(allocate, values.nbytes + offset, *flags)
        self.index_of[address] = index
        yield Foreign(self, values, address, device, offset)
        with self.on(index):
            self.call("wait_for_device")
            self.call(free, address)

    def start_reading(self, result, stream):
        """As a library that takes a result does. The array is set once `stream` is waited for."""
        told = stream or (1 if self.is_cuda else 0)
        capsule = result.__dlpack__(stream=told, max_version=(1, 0))
        tensor = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), CAPSULE).contents
        array = np.zeros(result.shape, result.dtype)
        with self.on(tensor.device[1]):
            self.call("download", array.ctypes.data, tensor.data, array.nbytes, stream)
        return array

    def read(self, result):
        array = self.start_reading(result, 0)
        with self.on(result.__dlpack_device__()[1]):
            self.call("wait", 0)
        return array

    def compile(self, model, target=None, **options):
        """The file of a module that the stand-in can run."""
        target = target or self.target
        key = model if isinstance(model, str) else model.SerializeToString(), target, repr(options)
        if key not in self.files:
            folder = os.environ["PLIANT_STAND_IN_TWINS"]
            real, twin = (f"{folder}/{self.target}-{len(self.files)}-{it}" for it in "rt")
            for path in real, twin:
                pliant.compile(model, target=target, emulate=path == twin, **options).save(path)
            add_twin(folder, real, twin)
            self.files[key] = real
        return self.files[key]

    def load(self, model, state=None, **options):
        return pliant.load(self.compile(model, state=state), **options)


@pytest.fixture(scope="session", params=["sm_80", "gfx1100"])
def stand_in(request):
    return Driver(request.param)


@pytest.fixture
def driver(stand_in):
    """No test may leak, leave work queued, choose a device or do what the documents forbid."""
    names = ["allocations", "modules", "queued", "refusals"]
    context, memory = stand_in.make("get_context"), stand_in["memory"]
    with stand_in.counting(*names) as left:
        yield stand_in
        gc.collect()
    stand_in["memory"], stand_in["fail in"], stand_in["fail for memory"] = memory, 0, 0
    assert left == dict.fromkeys(names, 0)
    assert stand_in.make("get_context") == context
    assert stand_in.is_cuda or stand_in.library.hipGetLastError() == 0


@pytest.fixture
def refused(driver):
    """Checks that the driver refuses one call inside, which is then no fault of the test."""

    @contextmanager
    def expect():
        before = driver["refusals"]
        yield
        assert driver["refusals"] > before
        driver["refusals"], driver["faults"] = before, 0
        if not driver.is_cuda:
            driver.library.hipGetLastError()

    return expect
