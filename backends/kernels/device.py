"""The interface that OpenCL and CUDA devices share, for the code that launches kernels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from equikern.core import forks
from equikern.core.devices import Array, Capabilities, Device
from equikern.core.errors import DeviceError, Unsupported

Buffer: TypeAlias = Any
"""An allocation on a device, in its backend's own type."""

Shape: TypeAlias = tuple[int, int, int]

_PRELUDES = {"cuda": "prelude.cu", "opencl": "prelude.cl"}


@dataclass(frozen=True)
class Program:
    """Source files that compile together, after the prelude and these macro definitions."""

    files: tuple[Path, ...]
    real: np.dtype
    """The type that the source calls `real`."""
    defines: tuple[tuple[str, float], ...] = ()
    macros: tuple[tuple[str, str], ...] = ()
    """Macros whose bodies are generated code, as (name, code)."""

    def __hash__(self) -> int:
        """Hash only the cheap fields, because every launch looks up its program."""
        return hash((self.defines, self.real, self.files[-1], self.macros))

    def source(self, dialect: str, extra_defines: Mapping[str, int] | None = None) -> str:
        defines = {"REAL_BYTES": self.real.itemsize, **dict(self.defines), **(extra_defines or {})}
        preludes = (Path(__file__).with_name(name) for name in (_PRELUDES[dialect], "prelude.h"))
        lines = [f"#define {name} ({value!r})" for name, value in defines.items()]
        lines += [f"#define {name} {code}" for name, code in self.macros]
        for file in (*preludes, *self.files):
            lines += [f'#line 1 "{file.name}"', file.read_text(encoding="utf-8")]
        return "\n".join(lines)


@dataclass(frozen=True)
class Geometry:
    group: Shape
    """The threads in a work group, along each axis."""
    grid: Shape
    """The work groups in the launch, along each axis."""


class Kernel(Protocol):
    name: str
    max_work_group: int
    """The most threads in a group. A kernel with many registers may allow fewer than the device."""
    local_memory: int
    """The bytes of local memory that one work group uses."""

    def launch(self, geometry: Geometry, arguments: tuple[object, ...]) -> None:
        """Queue a launch. Each argument is a buffer, a NumPy scalar or an array of one struct."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The properties of a device that launches are planned from, and that no option changes."""

    compute_units: int
    max_group_shape: Shape
    max_grid_shape: Shape
    warp_size: int = 0
    """The threads in a warp, which can shuffle values among themselves, or 0 without shuffles."""


class KernelDevice(Device, ABC):
    """A device that compiles our dialect of C. Its work runs in the order in which it is queued."""

    def __init__(
        self,
        name: str,
        kind: Literal["cpu", "gpu", "accelerator"],
        description: str,
        capabilities: Capabilities,
        hardware: Hardware,
    ) -> None:
        super().__init__(name, kind=kind, description=description, capabilities=capabilities)
        self.hardware = hardware
        self._programs: dict[Program, Any] = {}
        self._kernels: dict[tuple[Program, str], Kernel] = {}
        self._compiling = forks.Lock()

    def kernel(self, program: Program, name: str) -> Kernel:
        """Return a kernel of `program`, compiling the program on first use."""
        if kernel := self._kernels.get((program, name)):
            return kernel
        with self._compiling:
            if (program, name) not in self._kernels:
                if program not in self._programs:
                    self._programs[program] = self._compile(program)
                try:
                    self._kernels[program, name] = self._find_kernel(self._programs[program], name)
                except DeviceError:
                    raise
                except Exception as error:
                    raise DeviceError(
                        f"{program.files[-1].name} has no kernel {name!r} ({error})",
                        "Check its name, which must not be that of a built-in function.",
                    ) from error
            return self._kernels[program, name]

    def has_compiled(self, program: Program) -> bool:
        return program in self._programs

    def empty(self, count: int, dtype: np.dtype) -> Buffer:
        # Some drivers accept an oversized allocation, and fail later or not at all.
        if count * dtype.itemsize > self.capabilities.max_allocation:
            raise Unsupported(
                f"{count * dtype.itemsize:,} bytes is more than {self.name} can allocate at once",
                "Use a smaller job or another backend.",
            )
        return self._allocate(count, dtype)

    def download(self, buffer: Buffer) -> np.ndarray:
        """Wait for the queued work, and return the content of `buffer` on the host."""
        return self.to_host(self.as_array(buffer))

    @abstractmethod
    def upload(self, array: Array) -> Buffer:
        """Return a NumPy array, an array of `xp` or a buffer as a contiguous, readable buffer."""

    @abstractmethod
    def as_array(self, buffer: Buffer) -> Array:
        """Return the content of `buffer` as an array of `xp`."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for the queued work."""

    @abstractmethod
    def _allocate(self, count: int, dtype: np.dtype) -> Buffer: ...

    @abstractmethod
    def _compile(self, program: Program) -> Any: ...

    @abstractmethod
    def _find_kernel(self, compiled: Any, name: str) -> Kernel: ...
