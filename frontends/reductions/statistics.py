"""The statistics of one array as a call, with their derivatives. The other reductions extend it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from equikern.core.context import current_context
from equikern.core.devices import Array
from equikern.core.errors import InputError, Unsupported
from equikern.frontends.arguments import check_backend, check_held
from equikern.frontends.calls import Arrays, Call, Library, Shape
from equikern.frontends.reductions.arrays import check_mask, namespace_of, stand_in
from equikern.workloads.reduce.api import run_statistics
from equikern.workloads.reduce.checks import ROUNDED, check_statistics
from equikern.workloads.reduce.inputs.layout import check_axes
from equikern.workloads.reduce.statistics.reduction import INDICES

_REAL_PARTIALS = ("sum", "mean", "cumulative_sum")
"""These have one derivative under either library's convention for complex numbers."""


@dataclass(frozen=True, kw_only=True)
class Reduction(Call):
    """Some statistics of `x`, or of its entries `where` a mask is true. Reduced axes are kept."""

    axes: tuple[int, ...]
    """They are counted from the end, so that a batch's leading axes do not move them."""
    skipna: bool
    correction: float
    dtype: str | None
    """The keyword of `ek.sum`."""
    is_complex: bool = False

    @classmethod
    def checked(
        cls,
        library: Library,
        arrays: Arrays,
        usual: Mapping[str, np.dtype],
        rounded: Sequence[str],
        settings: Mapping[str, Any],
        **fields: Any,
    ) -> Self:
        """Make a call, given the `usual` dtype of each output, and those that take a `dtype`."""
        dtypes, dtype = {name: library.widest(each, arrays) for name, each in usual.items()}, None
        if rounded and settings["dtype"] is not None:
            check_held(library, dtype := usual[rounded[0]], arrays)
            dtypes |= dict.fromkeys(rounded, dtype)
        elif rounded and (narrow := dtypes[rounded[0]]).kind in "fc":
            dtype = None if narrow == usual[rounded[0]] else narrow  # so that it is rounded once
        return cls(
            inputs=tuple(arrays),
            outputs=tuple(usual),
            dtypes=tuple(each.name for each in dtypes.values()),
            backend=check_backend(settings["backend"]),
            skipna=bool(settings["skipna"]),
            correction=float(settings.get("correction", 0.0)),
            dtype=None if dtype is None else dtype.name,
            is_complex=any(library.numpy_dtype(a.dtype).kind == "c" for a in arrays.values()),
            **fields,
        )

    def output_shape(self, broadcast: Shape) -> Shape:
        return tuple(1 if a in self.axes else n for a, n in enumerate(broadcast, -len(broadcast)))

    def compute(self, arrays: Arrays) -> Sequence[Array]:
        x = arrays["x"]
        if "where" not in arrays:
            return self._statistics(x, self.skipna)
        # No device's array has a mask, but every device can skip NaN.
        xp = namespace_of(arrays)
        x, where = xp.asarray(x), xp.asarray(arrays["where"])
        (found,) = self._statistics(_nan_unless(xp, where, x), skipna=True)
        if self.skipna:
            return [found]
        has_nan = xp.any(where & xp.isnan(x), axis=self.axes, keepdims=True)
        return [_nan_unless(xp, ~has_nan, found)]

    def _statistics(self, x: Array, skipna: bool) -> Sequence[Array]:
        shape = self.output_shape(x.shape)
        axis: Any = None if len(self.axes) == x.ndim else self.axes
        if axis is not None and self.outputs[0] in INDICES:  # which take only one axis
            if len(axis) == 1:
                (axis,) = axis
            else:  # a batch of whole arrays
                kept = x.shape[: x.ndim - len(axis)]
                x, axis = x.reshape(*kept, math.prod(x.shape[len(kept) :])), -1
        options: dict[str, Any] = {"dtype": self.dtype, "correction": self.correction}
        outcome = run_statistics(x, self.outputs, axis, False, skipna, self.backend, **options)
        return [each.reshape(shape) for each in self.fitted(outcome.results)]

    def fitted(self, results: Sequence[Array]) -> Sequence[Array]:
        """Return the results, unless one is too large for a library's narrower integers."""
        for dtype, name, result in zip(self.dtypes, self.outputs, results, strict=True):
            if "int" in dtype and dtype != result.dtype and result.size:
                limits = np.iinfo(dtype)
                if not limits.min <= int(result.min()) <= int(result.max()) <= limits.max:
                    raise InputError(
                        f"the {name} does not fit in {dtype}",
                        "For 64 bits JAX needs jax_enable_x64. A sum can be rounded to a float "
                        "`dtype`.",
                    )
        return results

    def refusal(self, output: str, name: str) -> Unsupported | None:
        if output == "prod":
            return Unsupported(
                "equikern offers no derivative of prod",
                "Use the library's own product, or the sum of the logarithms.",
            )
        if self.is_complex and output not in _REAL_PARTIALS:
            return Unsupported(
                f"equikern offers no derivative of {output} with complex values",
                "Write it in terms of their real and imaginary parts, or hold it constant.",
            )
        return None

    def working_dtype(self, library: Library, arrays: Arrays, output: str) -> str:
        """Return the dtype of the partial derivatives of `output`, which has 32 bits or more."""
        given = [library.numpy_dtype(each.dtype) for each in arrays.values()]
        given.append(np.dtype(self.dtypes[self.outputs.index(output)]))
        wide = [d for d in given if d.itemsize > 2 and d.kind in "fc"]
        return library.widest(np.result_type(np.float32, *wide), arrays).name

    def push(self, library: Library, arrays: Arrays, partial: Array, tangent: Array) -> Array:
        terms = carry(library, partial, tangent)
        return library.xp.sum(terms, axis=self.axes, keepdims=True) if self.axes else terms

    def pull(
        self, library: Library, arrays: Arrays, partial: Array, gradient: Array, name: str
    ) -> Array:
        return carry(library, partial, gradient)

    def partials(
        self,
        library: Library,
        arrays: Arrays,
        result: Array,
        outputs: Collection[str],
        wrt: Collection[str],
    ) -> dict[str, dict[str, Array]]:
        return {name: {"x": self._partial(library, arrays, name)} for name in outputs}

    def _partial(self, library: Library, arrays: Arrays, name: str) -> Array:
        """It is made of differentiable operations, and so has derivatives of its own."""
        xp, x = library.xp, arrays["x"]
        own, dtype = library.numpy_dtype(x.dtype), self.working_dtype(library, arrays, name)

        def statistic(
            name: str, values: Array, dtype: str = dtype, axes: Shape = self.axes
        ) -> Array:
            chosen = dtype if name in ROUNDED else None
            call = replace(self, outputs=(name,), dtypes=(dtype,), dtype=chosen, axes=axes)
            return library.apply(call, {**arrays, "x": values})[0]

        def count(mask: Array) -> Array:
            total = xp.sum(mask, axis=self.axes, keepdims=True) if self.axes else mask
            return library.cast(total, dtype)

        if name in ("min", "max"):  # equal extremes share it
            chosen = x == statistic(name, x, own.name)
            return library.cast(chosen, dtype) / count(chosen)
        kept = ~xp.isnan(x) if self.skipna else xp.ones_like(x, dtype=bool)
        if "where" in arrays:
            kept = kept & arrays["where"]
        if name == "sum":
            return xp.where(kept, xp.ones_like(library.cast(x, dtype)), math.nan)
        if name == "mean":
            return xp.where(kept, 1 / count(kept), math.nan)
        # Halves cannot overflow. The mean of `both` is half of what rounding took from the first.
        values, mean = library.cast(x, dtype), statistic("mean", x)
        values, mean = xp.where(kept, values, math.nan), xp.where(kept, mean, math.nan)
        both = xp.stack([values, -mean])
        half = values / 2 - mean / 2 - statistic("mean", both, axes=(-both.ndim, *self.axes))[0]
        freedom = count(kept) - self.correction
        freedom = xp.where(freedom > 0, freedom, math.nan)
        if name == "var":
            return half * (4 / freedom)
        # XLA multiplies by the reciprocal, which it flushes to 0 if the spread is near overflow.
        spread = statistic("std", x)
        scale = library.cast(xp.where(spread > 1, 1 / 16, 1.0), dtype)
        return (half * scale) / (spread * scale) * (2 / freedom)


def _nan_unless(xp: Any, kept: Array, values: Array) -> Array:
    """Select among the floats' bits, since CuPy's `where` would widen bfloat16 to float32."""
    bits = f"u{values.dtype.itemsize}"
    nan = np.array(math.nan, values.dtype).view(bits)[()]
    return xp.where(kept, values.view(bits), nan).view(values.dtype)


def carry(library: Library, partial: Array, change: Array) -> Array:
    """Do as `Library.carry` does, without its masks if they are known to be needless."""
    if library.known_finite(partial):
        return partial * library.cast(change, library.numpy_dtype(partial.dtype).name)
    return library.carry(partial, change)


def run_statistic(
    library: Library, names: tuple[str, ...], arrays: Arrays, settings: Mapping[str, Any]
) -> Sequence[Array]:
    """Check the arguments of `describe` or of one statistic, and have the library run it."""
    x, usual = arrays["x"], usual_dtypes(library, names, arrays["x"], settings)
    if "where" in arrays:
        check_mask(library, arrays["where"], x, names[0])
    axes = tuple(each - x.ndim for each in check_axes(settings["axis"], x.ndim))
    rounded = [name for name in names if name in ROUNDED]
    call = Reduction.checked(library, arrays, usual, rounded, settings, axes=axes)
    results = library.apply(call, arrays)
    return results if settings["keepdims"] else [without_axes(each, axes) for each in results]


def usual_dtypes(
    library: Library, names: tuple[str, ...], x: Array, settings: Mapping[str, Any]
) -> dict[str, np.dtype]:
    """Check the settings as `ek.sum` and its like do, and return the dtypes of their results."""
    request = check_statistics(
        stand_in(library, x),
        names,
        settings["axis"],
        settings.get("keepdims", False),
        settings["skipna"],
        library.numpy_dtype(settings["dtype"]),
        settings.get("correction", 0.0),
        current_context(settings["backend"]),
        None,
    )
    return dict(zip(names, request.reduction.dtypes, strict=True))


def without_axes(result: Array, axes: Collection[int]) -> Array:
    return result.reshape([n for a, n in enumerate(result.shape, -result.ndim) if a not in axes])
