"""The reducer on CUDA, where a kernel reads any view of a CuPy array as it lies."""

from equikern.backends.kernels.device import Buffer
from equikern.backends.kernels.reduce.plans import Placed, Shape
from equikern.backends.kernels.reduce.reducer import KernelReducer, Station
from equikern.core.devices import Array
from equikern.core.errors import InputError


class CudaReducer(KernelReducer):
    def _place(self, array: Array, station: Station) -> Placed:
        size = array.itemsize
        strides = tuple(stride // size for stride in array.strides)
        if array.data.ptr % size or any(stride % size for stride in array.strides):
            raise InputError("a CUDA array is not aligned, so no kernel can read it", "Align it.")
        return Placed(array, Shape(array.shape, strides, 0, array.dtype))

    def _hand_over(self, result: Buffer, values: Array) -> Array:
        return result
