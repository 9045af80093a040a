"""The pricer on OpenCL, which also reads a user's pyopencl arrays where they lie."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from equikern.backends.kernels.binomial.pricer import KernelPricer
from equikern.backends.kernels.extremes import find_extremes
from equikern.backends.opencl import contexts
from equikern.backends.opencl.device import OpenCLBuffer, OpenCLDevice
from equikern.core.binomial import Borrowed, Contracts
from equikern.core.devices import Array, Capabilities
from equikern.core.options import Options


class OpenCLPricer(KernelPricer):
    def __init__(self, device: OpenCLDevice, capabilities: Capabilities, options: Options) -> None:
        super().__init__(device, capabilities, options)
        self._twin_in = functools.partial(contexts.twin_of, device)
        self._pricer_on = functools.lru_cache(contexts.CONTEXTS_KEPT)(
            lambda twin: KernelPricer(twin, capabilities, options)
        )

    def borrow_columns(self, columns: Mapping[str, Any]) -> Borrowed | None:
        arrays = list(columns.values())
        like = arrays[0]
        if not (self._capabilities.float64 and all(_is_plain(each, like) for each in arrays)):
            return None
        twin = self._twin_in(like.context)
        for array in arrays:
            contexts.wait_for(twin, array)
        buffers: dict[str, Any] = {
            name: OpenCLBuffer(twin, array.base_data, array.size, array.dtype)
            for name, array in columns.items()
        }

        def price(contracts: Contracts) -> Array:
            prices = self._pricer_on(twin).price_on_device(replace(contracts, **buffers))
            result = contexts.allocate_like(twin, like, prices.size, prices.dtype)
            with twin.lock:
                size = prices.size * prices.dtype.itemsize
                cl.enqueue_copy(twin.queue, result.memory, prices.memory, byte_count=size)
            array = contexts.array_like(like, result, like.shape)
            twin.finish()
            return array

        return Borrowed(find_extremes(twin, list(buffers.values())), price)


def _is_plain(array: Any, like: Any) -> bool:
    """Whether it is float64 in C order from the start of its buffer, and goes with `like`."""
    alike = array.shape == like.shape and array.context == like.context
    in_a_buffer = isinstance(array.base_data, cl.MemoryObjectHolder) and not array.offset
    return alike and in_a_buffer and array.dtype == np.float64 and array.flags.c_contiguous
