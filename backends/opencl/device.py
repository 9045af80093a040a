"""An OpenCL device: one context, one in-order queue and a pool of memory, shared by all threads."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.tools as cl_tools

from equikern.backends.kernels.device import Geometry, Hardware, KernelDevice, Program, Shape
from equikern.backends.kernels.extremes import find_extremes
from equikern.backends.opencl import compiler, pocl_cache, validation
from equikern.backends.opencl.drivers import list_devices
from equikern.core import forks
from equikern.core.devices import Array, Capabilities
from equikern.core.errors import DeviceError

_KINDS: dict[Literal["gpu", "accelerator", "cpu"], int] = {
    "gpu": cl.device_type.GPU,
    "accelerator": cl.device_type.ACCELERATOR,
    "cpu": cl.device_type.CPU,
}
_MAX_GROUPS = 2**31 - 1, 65_535, 65_535
"""The most groups along each axis. OpenCL cannot report it, and NVIDIA's is the tightest known."""
_FEW_VALUES = 2**13
"""Up to this many values, downloading them is faster than finding their extremes with a kernel."""
_MAX_POLLED_BYTES, _POLL_SECONDS = 16, 1e-4
"""A CPU polls briefly for so small a result, since waking from a wait takes as long as its job."""
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


@dataclass(frozen=True)
class OpenCLBuffer:
    """A device allocation. NumPy's functions accept it as an array, by downloading it."""

    device: "OpenCLDevice"
    memory: Any
    size: int
    dtype: np.dtype
    entries: tuple[int, ...] = ()
    """The shape of one row, if the buffer holds a table."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size // math.prod(self.entries), *self.entries)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.device.as_array(self), dtype).reshape(self.shape)


class OpenCLKernel:
    def __init__(self, device: "OpenCLDevice", built: compiler.BuiltProgram, name: str) -> None:
        kernel = built.kernel(name)
        self.name: str = kernel.function_name
        self.max_work_group: int = kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle
        )
        used = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle)
        self.local_memory: int = used if used > 1 else 0  # NVIDIA reports 1 when none is used
        self._device = device
        self._kernel = kernel
        self._arity = kernel.num_args
        self._scalars: list[bytes | None] = [None] * self._arity
        """The bytes of the scalar arguments already set, because pyopencl is slow to set one."""
        self._first_launch = built.first_launch
        self._shapes_seen: set[tuple[Shape, bool]] = set()

    def launch(self, geometry: Geometry, arguments: tuple[object, ...]) -> None:
        if len(arguments) != self._arity:  # else the driver reuses the last launch's arguments
            raise TypeError(f"{self.name} takes {self._arity} arguments, not {len(arguments)}")
        group, queue = geometry.group, self._device.queue
        threads = tuple(size * groups for size, groups in zip(group, geometry.grid, strict=True))
        with self._device.lock:
            for index, argument in enumerate(arguments):
                if type(argument) is OpenCLBuffer:
                    self._kernel.set_arg(index, argument.memory)
                    self._scalars[index] = None
                elif self._scalars[index] != (content := bytes(cast(Any, argument).data)):
                    self._kernel.set_arg(index, content)
                    self._scalars[index] = content
            shape = group, max(threads) < pocl_cache.SMALL_GRID  # PoCL compiles for each
            if shape in self._shapes_seen:
                cl.enqueue_nd_range_kernel(queue, self._kernel, threads, group)
                return
            with self._first_launch():
                cl.enqueue_nd_range_kernel(queue, self._kernel, threads, group).wait()
            self._shapes_seen.add(shape)


class OpenCLDevice(KernelDevice):
    def __init__(self, name: str, handle: cl.Device) -> None:
        self.handle = handle
        kind = _kind(handle)
        extensions = handle.extensions.split()
        capabilities = Capabilities(
            float64="cl_khr_fp64" in extensions,
            atomics=True,  # every OpenCL since 1.1 has 32-bit atomics
            local_memory=handle.local_mem_size,
            simd=kind == "cpu",
            max_work_group=handle.max_work_group_size,
            max_allocation=handle.max_mem_alloc_size,
        )
        x, y, z = (*handle.max_work_item_sizes, 1, 1)[:3]  # a custom device may have fewer axes
        accepts_ptx = handle.platform.name.startswith("NVIDIA")
        hardware = Hardware(
            compute_units=handle.max_compute_units,
            max_group_shape=(x, y, z),
            max_grid_shape=_MAX_GROUPS,
            warp_size=32 if accepts_ptx else 0,
        )
        description = f"{handle.name.strip()} ({handle.platform.name} {handle.driver_version})"
        super().__init__(name, kind, description, capabilities, hardware)
        # Every call into the driver holds this lock. Two threads would mix up a kernel's arguments,
        # and NVIDIA's driver corrupts the heap when they use one queue at once.
        self.lock = forks.Lock()

    @cached_property
    def context(self) -> cl.Context:
        """We must hold the context: once released, it is invalid even if its queue lives on."""
        return cl.Context([self.handle])

    @cached_property
    def queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, self.handle)

    @cached_property
    def _pool(self) -> cl_tools.MemoryPool:
        return cl_tools.MemoryPool(cl_tools.ImmediateAllocator(self.queue))

    @contextmanager
    def active(self) -> Iterator[None]:
        forks.refuse_if_inherited("pyopencl")
        try:
            yield
        except cl.Error as error:
            if getattr(error, "code", None) in _OUT_OF_MEMORY:
                raise MemoryError(str(error)) from error
            raise

    def holds(self, array: Any) -> bool:
        return self.handle in array.context.devices

    def asarray(self, array: Array) -> np.ndarray:
        if isinstance(array, np.ndarray):
            return array
        queue = array.queue or cl.CommandQueue(array.context)
        if array.flags.forc:
            return np.asarray(array.get(queue=queue))
        # pyopencl cannot fetch a strided view, so fetch its whole buffer.
        whole = np.empty(array.base_data.size, np.uint8)
        cl.enqueue_copy(queue, whole, array.base_data, wait_for=array.events)
        return np.ndarray(array.shape, array.dtype, whole, array.offset, array.strides)

    def extremes(self, arrays: Sequence[Array]) -> np.ndarray:
        plain = (isinstance(a, OpenCLBuffer) and a.dtype == np.float64 for a in arrays)
        many = len({a.size for a in arrays}) == 1 and len(arrays) * arrays[0].size > _FEW_VALUES
        if self.kind != "cpu" and many and all(plain):
            return find_extremes(arrays[0].device, arrays)
        return super().extremes(arrays)

    def deliver(self, result: np.ndarray, like: Any) -> Array:
        return cl_array.to_device(like.queue or cl.CommandQueue(like.context), result)

    def upload(self, array: np.ndarray | OpenCLBuffer) -> OpenCLBuffer:
        if isinstance(array, OpenCLBuffer):
            return array
        buffer: OpenCLBuffer = self.empty(array.size, array.dtype.newbyteorder("="))
        native = np.ascontiguousarray(array, buffer.dtype)
        if buffer.size:
            with self.lock:
                cl.enqueue_copy(self.queue, buffer.memory, native)
        return buffer

    def as_array(self, buffer: OpenCLBuffer) -> np.ndarray:
        array = np.empty(buffer.size, buffer.dtype)
        with self.lock:
            if self.kind == "cpu" and 0 < array.nbytes <= _MAX_POLLED_BYTES:
                copy = cl.enqueue_copy(self.queue, array, buffer.memory, is_blocking=False)
                self.queue.flush()
                _poll_and_wait(copy)
            elif buffer.size:
                cl.enqueue_copy(self.queue, array, buffer.memory)
        return array

    def finish(self) -> None:
        with self.lock:
            self.queue.finish()

    def _allocate(self, count: int, dtype: np.dtype) -> OpenCLBuffer:
        size = max(count, 1) * dtype.itemsize
        with self.lock:
            # The pool rounds a size up by less than an eighth, which must not pass the limit.
            if size + size // 8 > self.capabilities.max_allocation:
                memory: Any = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
            else:
                memory = self._pool.allocate(size)
        return OpenCLBuffer(self, memory, count, dtype)

    def _compile(self, program: Program) -> compiler.BuiltProgram:
        warp_size = self.hardware.warp_size
        source = program.source("opencl", {"WARP_SIZE": warp_size} if warp_size else {})
        try:
            with self.lock:
                return compiler.build(self.context, self.handle, source)
        except cl.Error as error:
            log = compiler.with_file_names(str(error), source)
            raise DeviceError(
                f"{self.name} could not build {program.files[-1].name}: {log}",
                "If the source is sound, upgrade the driver or name another backend.",
            ) from error

    def _find_kernel(self, compiled: compiler.BuiltProgram, name: str) -> OpenCLKernel:
        with self.lock:
            return OpenCLKernel(self, compiled, name)


def opencl_devices() -> list[OpenCLDevice]:
    """Return all devices, GPUs first. One that failed the probe has the reason in `failure`."""
    handles = list_devices()
    if not handles:
        raise validation.no_device()
    failures = validation.failures_among(handles)

    def preference(key: str) -> tuple[int, bool, int]:
        handle = handles[key]
        return list(_KINDS).index(_kind(handle)), key in failures, -handle.max_compute_units

    devices = []
    seen: Counter[str] = Counter()
    for key in sorted(handles, key=preference):
        kind = _kind(handles[key])
        device = OpenCLDevice(f"opencl:{kind}{seen[kind] or ''}", handles[key])
        device.failure = failures.get(key)
        devices.append(device)
        seen[kind] += 1
    return devices


def _poll_and_wait(event: cl.Event) -> None:
    deadline = time.perf_counter() + _POLL_SECONDS
    while event.command_execution_status > 0 and time.perf_counter() < deadline:
        pass
    event.wait()


def _kind(handle: cl.Device) -> Literal["gpu", "accelerator", "cpu"]:
    return next((kind for kind, bit in _KINDS.items() if handle.type & bit), "accelerator")
