"""Plans the launches that reduce a block: how its values are dealt out, and merged again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equikern.backends.kernels.device import Buffer, Geometry, Kernel
from equikern.backends.kernels.launch import Launcher
from equikern.backends.kernels.reduce import programs
from equikern.backends.kernels.reduce.programs import bits_of, format_of
from equikern.core.devices import Capabilities
from equikern.core.reduce import needs_of, result_dtypes

LEAST_QUICK = 2**15
"""Values in a block. For fewer, compiling a quick kernel would not pay."""
TALLY_ROWS = 10
"""ROW_SUMS in plan.h."""
MOST_SCRATCH_BYTES = 2**27

_WALKERS_PER_UNIT = {"cpu": 8, "gpu": 8192}
"""Several times as many as run at once, so that little waits for the last of them."""
_LONE_WALKERS_PER_UNIT = {"cpu": 8, "gpu": 4096}
"""Fewer, where each leaves a state of its own."""
_EXACT_WALKERS_PER_UNIT = {"cpu": 8, "gpu": 512}
_WORK_EACH = 30
"""About the operations that the general kernel spends on a value, or on a word of a state."""
_WORK_PER_UNIT = {"cpu": 3 * 10**8, "gpu": 3 * 10**9}
"""In about a quarter of a second, for the sake of Ctrl-C and of displays' watchdogs."""
_LEAST_RUN = {"cpu": 4096, "gpu": 32}
"""Values that make up for starting a walker, and merging its state."""
_LANE_BYTES = 128
"""The least of a row that each thread of a team gets."""
_ROW_VALUES_EACH = 8
_MOST_ROW_TEAM = 16
"""In a larger one, merging would cost more than the values."""
_ALIGNED_SPLITS = 32
"""With a multiple of these, each warp's loads start on a line of the cache."""
_MANY_STATES = 2**17
"""Enough to keep a GPU busy without teams, which read states that lie apart."""
_STATES_MERGED = 8
"""By one thread of a GPU, which waits for each in turn."""
_LEAST_VECTOR_ROWS = 8

FORMAT = [("kind", "i4"), ("bytes", "i4")]
PLAN = np.dtype(
    [(name, "i8") for name in ("offset", "mask_offset", "outer_stride", "stride", "inner_stride")]
    + [
        (name, "i4")
        for name in ("outer", "length", "inner", "splits", "parts", "jump", "step", "reach")
    ]
    + [
        (name, "i4")
        for name in ("team_bits", "fold", "last", "wanted", "redoes", "masked", "skipna")
    ]
    + [(name, "i4") for name in ("correction", "in_runs", "first", "count", "unused")]
    + [("given", FORMAT), ("added", FORMAT), ("averaged", FORMAT)]
)
"""As in plan.h."""


class Shape(NamedTuple):
    """Where a block's values lie in a buffer, counted in values."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: np.dtype


class Placed(NamedTuple):
    """An array where kernels can read it."""

    buffer: Buffer
    shape: Shape


class Request(NamedTuple):
    """All that decides the launches for a block."""

    shape: Shape
    mask_offset: int | None
    skipna: bool
    statistics: tuple[str, ...]
    dtypes: tuple[np.dtype, ...]
    correction: int
    partial: bool
    """Whether a tally is wanted."""


class Launch(NamedTuple):
    kernel: Kernel
    geometry: Geometry
    plan: np.ndarray
    words: int
    """Of the states or the tally that it writes."""
    touches_results: bool
    continues: bool = False
    """Whether it makes more of the same states as the launch before it."""


class Deal(NamedTuple):
    """How an output's values or states are dealt out, in the terms of plan.h."""

    splits: int
    jump: int
    step: int
    reach: int
    team_bits: int = 0


def limbs_of(dtype: np.dtype) -> int:
    """As in exact.h."""
    return {"float32": 10, "float64": 67}.get(dtype.name, 3)


def deal(count: int, splits: int, in_runs: bool, team: int = 1) -> Deal:
    """In runs, for a CPU's cache; or in turn, so that a GPU's neighbours read neighbours."""
    if not in_runs:
        return Deal(splits, 1, splits * team, count, team.bit_length() - 1)
    run = -(-count // splits)
    return Deal(-(-count // run), run, 1, run)


def blank_plan(shape: Shape) -> np.ndarray:
    plan = np.zeros(1, PLAN)
    plan["outer"], plan["length"], plan["inner"] = shape.sizes
    plan["outer_stride"], plan["stride"], plan["inner_stride"] = shape.strides
    plan["offset"], plan["given"] = shape.offset, format_of(shape.dtype)
    return plan


def filled(plan: np.ndarray, **fields: object) -> np.ndarray:
    plan = plan.copy()
    for name, value in fields.items():
        plan[name] = value
    return plan


def as_argument(plan: np.ndarray) -> np.ndarray:
    """Plain bytes, since CuPy takes long to look over named fields."""
    return plan.view(f"V{plan.itemsize}")


@dataclass(frozen=True)
class Planner:
    launcher: Launcher
    capabilities: Capabilities
    keeps_subnormals: bool

    @property
    def kind(self) -> str:
        return "cpu" if self.capabilities.simd else "gpu"

    def quick(self, request: Request) -> list[Launch] | None:
        """None if the general kernel must do it all."""
        given, needs, simd = (
            request.shape.dtype,
            needs_of(request.statistics),
            self.capabilities.simd,
        )
        added, averaged = _result_types(request)
        fits = added == (given if given.kind == "f" else f"{'ui'[given.kind != 'u']}8")
        fits |= given.kind == "f" and added == np.float64
        if (
            math.prod(request.shape.sizes) < LEAST_QUICK
            or not (self.capabilities.float64 and self.keeps_subnormals)
            or not (fits or request.partial)
            or needs.product
        ):
            return None
        result = added if "sum" in request.statistics and given.kind == "f" else averaged
        skips = request.skipna or request.mask_offset is not None
        recipe = (given, result, request.statistics, skips, request.partial, simd)
        program, device, plan = (
            programs.quick_program(*recipe),
            self.launcher.device,
            _plan(request),
        )
        outer, length, inner = request.shape.sizes
        report = (TALLY_ROWS + 5) * request.partial
        words_each, launches = programs.RUNNING_BYTES // 8, []

        def add(name: str, dealt: Deal, parts: int) -> int:
            states, last = outer * dealt.splits * inner, dealt.splits == 1
            words = states * (report if last else words_each)
            step = filled(plan, **dealt._asdict(), parts=parts, last=last)
            launches.append(
                self.launch(device.kernel(program, name), states << dealt.team_bits, step, words)
            )
            return dealt.splits

        if simd and (vectors := self._vectors(request.shape)):
            fold, dealt = vectors
            kernel = device.kernel(programs.quick_program(*recipe, True), "walk_vectors")
            items = outer * dealt.splits * -(-fold * inner // programs.TILE_COLUMNS)
            parts = dealt.splits * fold
            step = filled(plan, **dealt._asdict(), fold=fold)
            launches.append(self.launch(kernel, items, step, outer * parts * inner * words_each))
            add("merge_states", deal(parts, 1, True), parts)
            return launches
        packed = request.shape.strides[1] == 1 and request.mask_offset is None and not simd
        team = self._team(2 * (-(-length // _ROW_VALUES_EACH)) - 1)
        if packed and inner == 1 and length <= min(team, _MOST_ROW_TEAM) * _ROW_VALUES_EACH:
            rows = programs.quick_program(*recipe, rows=(team, -(-length // team)))
            kernel = device.kernel(rows, "walk_rows")
            return [self.launch(kernel, outer * team, filled(plan, last=True), outer * report)]
        _, stride, inner_stride = map(abs, request.shape.strides)
        along = inner == 1 or stride < inner_stride
        team = self._team(length * given.itemsize // _LANE_BYTES) if along else 1
        walkers = _WALKERS_PER_UNIT if team > 1 else _LONE_WALKERS_PER_UNIT
        splits = self._splits(outer * inner * team, length // team, walkers, words_each / team)
        splits -= splits % _ALIGNED_SPLITS if splits > 4 * _ALIGNED_SPLITS else 0
        parts = add(
            "walk_neighbours" if packed else "walk_strided", deal(length, splits, simd, team), 0
        )
        while parts > 1:
            few = inner == 1 or outer * parts * inner < _MANY_STATES
            team = self._team(parts // 2) if few else 1
            splits = 1 if simd else -(-parts // (team * _STATES_MERGED))
            parts = add("merge_states", deal(parts, splits, simd, team), parts)
        return launches

    def exact(self, request: Request, redoes: bool) -> list[Launch]:
        kernel = self.launcher.device.kernel(programs.general_program(), "reduce_exactly")
        (outer, length, inner), needs = request.shape.sizes, needs_of(request.statistics)
        limbs = limbs_of(request.shape.dtype) * (3 if needs.squares else needs.total)
        words, simd = programs.HEADER_WORDS + limbs, self.capabilities.simd
        splits = self._splits(outer * inner, length, _EXACT_WALKERS_PER_UNIT, words)
        plan, launches, parts = filled(_plan(request), redoes=redoes, in_runs=simd), [], 0
        units = self.launcher.device.hardware.compute_units
        at_once = units * (1 if simd else _EXACT_WALKERS_PER_UNIT["gpu"] // 4)
        while parts != 1:
            dealt = deal(parts or length, splits, simd)
            states, last = outer * dealt.splits * inner, dealt.splits == 1
            step = filled(plan, **dealt._asdict(), parts=parts, last=last)
            size = (TALLY_ROWS + limbs) * request.partial if last else words
            work = _WORK_EACH * (
                words + -(-(parts or length) // dealt.splits) * (words if parts else 1)
            )
            most = max(at_once, _WORK_PER_UNIT[self.kind] * units // work)
            for first in range(0, states, most):
                some = filled(step, first=first, count=min(most, states - first))
                launch = self.launch(kernel, min(most, states - first), some, states * size)
                launches.append(launch._replace(continues=first > 0))
            parts, splits = dealt.splits, 1 if simd else -(-dealt.splits // _STATES_MERGED)
        return launches

    def launch(self, kernel: Kernel, threads: int, plan: np.ndarray, words: int) -> Launch:
        geometry = self.launcher.geometry(kernel, self.launcher.groups_for(threads))
        touches_results = bool(plan["last"][0] or plan["redoes"][0])
        return Launch(kernel, geometry, as_argument(plan), words, touches_results)

    def _team(self, most: int) -> int:
        warp = self.launcher.device.hardware.warp_size
        if not warp or self.launcher.group_size % warp:
            return 1
        return 1 << min(max(most, 1), warp).bit_length() - 1

    def _splits(self, threads: int, length: int, walkers: dict[str, int], words_each: float) -> int:
        """For each of so many `threads`, which have `length` values each."""
        # Rounded down, or a last few threads would run on their own.
        wanted = walkers[self.kind] * self.launcher.device.hardware.compute_units // threads
        room = min(MOST_SCRATCH_BYTES, self.capabilities.max_allocation) / (
            8 * words_each * threads
        )
        return max(1, min(wanted, length // _LEAST_RUN[self.kind], int(room)))

    def _vectors(self, shape: Shape) -> tuple[int, Deal] | None:
        """The fold and the deal for vectors.cl, if the values have neighbours enough."""
        (outer, length, inner), (_, stride, inner_stride) = shape.sizes, shape.strides
        if inner > 1 and inner_stride != 1:
            return None
        fold = 1
        if stride == inner and inner < programs.TILE_COLUMNS // programs.LANES:
            while fold * inner % programs.LANES:
                fold *= 2
        rows, width = -(-length // fold), fold * inner
        if width < programs.LANES or rows < _LEAST_VECTOR_ROWS:
            return None
        tiles = -(-width // programs.TILE_COLUMNS)
        words = width / tiles * programs.RUNNING_BYTES / 8
        most = rows // _LEAST_VECTOR_ROWS
        splits = min(
            most, self._splits(outer * tiles, rows * width // tiles, _WALKERS_PER_UNIT, words)
        )
        room = min(MOST_SCRATCH_BYTES, self.capabilities.max_allocation)
        fitting = outer * splits * width * programs.RUNNING_BYTES <= room
        return (fold, deal(rows, splits, True)) if fitting else None


def _result_types(request: Request) -> tuple[np.dtype, ...]:
    """Of a sum or product, and of a mean or variance; the usual ones if none is wanted."""
    types = dict(zip(request.statistics, request.dtypes, strict=True))
    return result_dtypes(("sum", "mean"), request.shape.dtype, types.get("sum", types.get("prod")))


def _plan(request: Request) -> np.ndarray:
    added, averaged = _result_types(request)
    return filled(
        blank_plan(request.shape),
        mask_offset=request.mask_offset or 0,
        masked=request.mask_offset is not None,
        skipna=request.skipna,
        wanted=bits_of(*request.statistics) + request.partial * bits_of("tally"),
        correction=request.correction,
        added=format_of(added),
        averaged=format_of(averaged),
    )
