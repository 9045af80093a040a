"""The pricer on OpenCL, which can also read a user's pyopencl arrays without copying them."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyopencl as cl

from equikern.backends.kernels.binomial.pricer import KernelPricer
from equikern.backends.kernels.device import Program
from equikern.backends.kernels.extremes import find_extremes
from equikern.backends.kernels.launch import Launcher
from equikern.backends.opencl import contexts
from equikern.backends.opencl.device import OpenCLBuffer, OpenCLDevice
from equikern.core.binomial import Borrowed
from equikern.core.devices import Array, Capabilities
from equikern.core.options import Options

_FLOAT64 = np.dtype(np.float64)
_DIVIDENDS = Program((Path(__file__).with_name("dividends.cl"),), _FLOAT64)
_C_TYPES = {"float64": "double", "float32": "float", "uint8": "uchar"}
_RESULTS = Path(__file__).with_name("results.cl")


class OpenCLPricer(KernelPricer):
    def __init__(self, device: OpenCLDevice, capabilities: Capabilities, options: Options) -> None:
        super().__init__(device, capabilities, options)
        self._device_in = functools.partial(contexts.device_in_context, device)
        self._pricer_on = functools.lru_cache(contexts.CONTEXTS_KEPT)(
            lambda other: _BorrowedPricer(other, capabilities, options)
        )

    def borrow_columns(self, columns: Mapping[str, Any]) -> Borrowed | None:
        like = next(iter(columns.values()))
        if not (self._capabilities.float64 and all(_is_plain(a, like) for a in columns.values())):
            return None
        device = self._device_in(like.context)
        pricer = self._pricer_on(device)
        buffers = {name: contexts.readable_buffer(device, each) for name, each in columns.items()}
        scanned = dict(buffers)
        if table := buffers.get("dividends"):
            entries = columns["dividends"].shape[-2:]
            buffers["dividends"] = table = replace(table, entries=entries)
            scanned["dividends"] = _largest_dividends(pricer.launcher, table)
        extremes = find_extremes(device, list(scanned.values()))
        return Borrowed(
            buffers, extremes, pricer, functools.partial(_deliver, pricer.launcher, like)
        )


class _BorrowedPricer(KernelPricer):
    """The pricer in a user's context."""

    def slice_column(self, column: OpenCLBuffer, rows: slice) -> OpenCLBuffer:
        device, each = column.device, math.prod(column.entries)
        part = device.empty((rows.stop - rows.start) * each, _FLOAT64)
        place = {"src_offset": 8 * rows.start * each, "byte_count": 8 * part.size}
        with device.lock:
            cl.enqueue_copy(device.queue, part.memory, column.memory, **place)
        return replace(cast(OpenCLBuffer, part), entries=column.entries)

    def join_results(self, parts: Sequence[Array]) -> list[Array]:
        return list(parts)  # `_deliver` joins them as it copies them


def _is_plain(array: Any, like: Any) -> bool:
    """Return whether `array` is C-order float64, starts its buffer and has `like`'s context."""
    in_a_buffer = isinstance(array.base_data, cl.MemoryObjectHolder) and not array.offset
    laid_out = array.dtype == _FLOAT64 and array.flags.c_contiguous
    return array.context == like.context and in_a_buffer and laid_out


def _largest_dividends(launcher: Launcher, table: OpenCLBuffer) -> OpenCLBuffer:
    count, each, _ = table.shape
    largest: OpenCLBuffer = launcher.device.empty(count, _FLOAT64)
    kernel = launcher.device.kernel(_DIVIDENDS, "largest_dividends")
    launcher.launch_threads(kernel, count, table, count, each, largest)
    return largest


def _deliver(
    launcher: Launcher, like: Any, result: Array, dtype: np.dtype, shape: tuple[int, ...]
) -> Array:
    device, start = cast(OpenCLDevice, launcher.device), 0
    copy = contexts.allocate_like(device, like, math.prod(shape), dtype)
    program = Program((_RESULTS,), _FLOAT64, macros=(("RESULT", _C_TYPES[dtype.name]),))
    for part in result if isinstance(result, list) else [result]:
        source = device.upload(part if part.dtype == _FLOAT64 else np.asarray(part, _FLOAT64))
        kernel = device.kernel(program, "store_results")
        launcher.launch_threads(kernel, source.size, source, source.size, copy, start)
        start += source.size
    array = contexts.array_like(like, copy, shape)
    device.finish()
    return array
