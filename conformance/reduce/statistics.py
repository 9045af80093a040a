"""The twelve statistics and `describe` follow the written rule.

Where that allows one answer, agreeing with the oracle is agreeing with every other chunk size,
geometry and device, to the bit.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

import equikern as ek
from equikern.conformance.properties import Property, Target
from equikern.conformance.reduce import cases, fixed_cases, oracles, recipes
from equikern.conformance.reduce.cases import LARGE, along_axes, in_chunks
from equikern.conformance.reduce.fixed_cases import along_either_axis, hard_rows, large_arrays
from equikern.conformance.reduce.hard_values import DTYPES, FLOATS
from equikern.conformance.reduce.judging import (
    Axis,
    Outputs,
    as_lanes,
    require_bits,
    require_refusal,
    result_shape,
)
from equikern.conformance.reduce.oracles import Refusal
from equikern.conformance.reduce.placing import Placed, placing
from equikern.conformance.reduce.recipes import Recipe

_INDICES = ("argmin", "argmax")
_EXTREMES = ("min", "max", *_INDICES)
_DESCRIBED = ("count", "sum", "mean", "std", *_EXTREMES)
_SAME_BITS = ("sum", "mean", *_EXTREMES, "any", "all", "count_nonzero")
STATISTICS = (*_SAME_BITS, "var", "std", "prod", "describe")


def follows_the_rule(
    target: Target,
    array: Recipe,
    settings: Mapping[str, Any] | None = None,
    resident: bool = False,
    **arguments: Any,
) -> None:
    with placing(target, array, settings=settings, resident=resident) as (given,):
        _judge(given, array, **arguments)


def _judge(
    given: Placed,
    array: Recipe,
    statistics: Sequence[str] = STATISTICS,
    axis: Axis = None,
    keepdims: bool = False,
    skipna: bool = False,
    correction: float = 0.0,
    dtype: str | None = None,
) -> None:
    """Hold some statistics of `given`, which was made from `array`, to the oracle's."""
    values = recipes.values_of(array)
    mask = recipes.mask_of(array, values.shape)
    left_out = (skipna & (values != values)) | (mask is not None and mask)
    lanes = as_lanes(values, axis)
    outputs = Outputs(lanes, as_lanes(np.asarray(left_out), axis))
    shape = result_shape(values.shape, axis, keepdims)

    for name in statistics:
        if name in _INDICES and isinstance(axis, tuple):
            continue
        options: dict[str, Any] = {"axis": axis, "keepdims": keepdims, "skipna": skipna}
        dtypes = {
            field: oracles.result_dtype(field, values.dtype)
            for field in (_DESCRIBED if name == "describe" else [name])
        }
        if name in ("var", "std", "describe"):
            options["correction"] = correction
        if name in ("sum", "prod") and dtype:
            options["dtype"], dtypes[name] = dtype, np.dtype(dtype)
        answers = {
            field: [lane.answer(field, dtypes[field], correction) for lane in outputs.lanes]
            for field in dtypes
        }
        call = functools.partial(getattr(ek, name), given.array, **options)
        what = f"ek.{name}(x, {', '.join(f'{key}={value!r}' for key, value in options.items())})"

        if name in (*_EXTREMES, "describe") and not lanes.shape[1]:
            require_refusal(call, Refusal.NO_VALUE, what)
        elif any(Refusal.UNFIT in column for column in answers.values()):
            require_refusal(call, Refusal.UNFIT, what)
        elif name in _INDICES and mask is None and outputs.empty.any():
            require_refusal(call, Refusal.NO_VALUE, what)
        else:
            found = call()
            for field, column in answers.items():
                outputs.require(
                    given.fetch(getattr(found, field) if name == "describe" else found),
                    [-1 if answer is Refusal.NO_VALUE else answer for answer in column],
                    dtype=dtypes[field],
                    shape=shape,
                    masked=mask is not None and not field.startswith("count"),
                    what=f"{what}.{field}" if name == "describe" else what,
                )


def agrees_with_other_devices(target: Target, array: Recipe, axis: Axis = None) -> None:
    """This reaches more distinct values than the oracle has time for; it settles a dispute.

    With no other device at hand, the oracle judges one statistic.
    """
    given, compared = Placed(target.device, array, resident=False), False
    for name in _SAME_BITS:
        ours = np.asarray(getattr(ek, name)(given.array, axis))
        for peer in target.peers:
            try:
                theirs = np.asarray(getattr(ek, name)(given.array, axis, backend=peer))
            except ek.EquikernError:  # its own check reports that
                continue
            compared = True
            try:
                require_bits(ours, theirs, f"ek.{name}(x, {axis=})", peer)
            except AssertionError:
                _judge(given, array, [name], axis)
                target.notes.append(
                    f"{peer} disagrees with {target.device.name}, and the oracle sides with "
                    f"{target.device.name}. Run `equikern check {peer}`."
                )
    if not compared:
        _judge(given, array, ["sum"], axis)


def _calls(
    arrays: st.SearchStrategy[Recipe], most: int, **extras: Any
) -> st.SearchStrategy[dict[str, Any]]:
    """Of up to `most` statistics."""

    @st.composite
    def calls(draw: st.DrawFn) -> dict[str, Any]:
        case = draw(
            along_axes(
                arrays,
                statistics=st.lists(st.sampled_from(STATISTICS), min_size=1, max_size=most),
                skipna=st.booleans(),
                correction=st.sampled_from([0, 1, 0.5, 3]),
                **extras,
            )
        )
        dtypes = FLOATS if case["array"]["dtype"] in FLOATS else DTYPES[:-1]
        return case | {"dtype": draw(st.none() | st.sampled_from(dtypes))}

    return calls()


def _dense(dtype: str, shape: list[int], octaves: int, seed: int = 0) -> Recipe:
    drawn = {"seed": seed, "count": math.prod(shape), "octaves": octaves}
    return {"dtype": dtype, "shape": shape, "drawn": drawn}


_SHAPES = cases.SMALL_SHAPES | cases.MEDIUM_SHAPES
_SMALL_CALLS = _calls(cases.recipes(cases.SMALL_SHAPES), 8)
_CALLS = _calls(cases.recipes(_SHAPES), 4)
_LARGE_CALLS = _calls(cases.recipes(cases.LARGE_SHAPES), 2)
_HARD_CHUNKS = [
    *along_either_axis(hard_rows("float64", 7), statistics=["describe"], settings={"chunk": 3}),
    *along_either_axis(
        fixed_cases.spread_out("float32", 30, slice(17, None, 2)),
        statistics=["describe", "prod"],
        skipna=True,
        settings={"chunk": 64},
    )[1:],
    {"array": {"dtype": "int64", "values": [2**62] * 4 + [-(2**62)] * 4}, "settings": {"chunk": 4}},
    {"array": {"dtype": "float32", "values": [-0.0, 0.0] * 2}, "settings": {"chunk": 1}},
]
_FAMILIES = ("sum mean", "var std", "min max argmin argmax", "describe", "any all count_nonzero")

PROPERTIES = [
    Property(
        "follows the rule on notorious inputs", follows_the_rule, examples=fixed_cases.NOTORIOUS
    ),
    Property("follows the rule on hard values", follows_the_rule, examples=fixed_cases.HARD_LANES),
    Property("follows the rule", follows_the_rule, _SMALL_CALLS, effort=0.8),
    Property(
        "follows the rule on hard values of every dtype",
        follows_the_rule,
        examples=fixed_cases.HARD_LANES_OF_EVERY_DTYPE,
        every_mode=False,
    ),
    Property(
        "follows the rule where no value is left",
        follows_the_rule,
        examples=fixed_cases.NO_VALUES,
        every_mode=False,
    ),
    Property(
        "follows the rule on each hard lane alone",
        follows_the_rule,
        examples=fixed_cases.EACH_HARD_LANE,
        every_mode=False,
    ),
    Property(
        "refuses just the integers that do not fit",
        follows_the_rule,
        examples=fixed_cases.AT_THE_LIMIT,
        every_mode=False,
    ),
    Property(
        "follows the rule in every layout",
        follows_the_rule,
        examples=fixed_cases.EVERY_LAYOUT,
        every_mode=False,
    ),
    Property(
        "follows the rule at every edge",
        follows_the_rule,
        _calls(cases.recipes(cases.MEDIUM_SHAPES), 4),
        examples=fixed_cases.EVERY_EDGE,
        effort=0.5,
        every_mode=False,
    ),
    Property(
        "follows the rule in any chunks",
        follows_the_rule,
        in_chunks(_CALLS),
        examples=_HARD_CHUNKS,
        effort=0.5,
        every_mode=False,
    ),
    Property(
        "follows the rule in another launch geometry",
        follows_the_rule,
        examples=[
            {**case, "settings": cases.ONE_GEOMETRY}
            for rows in (hard_rows("float32"), fixed_cases.spread_out("float64", 515, slice(9)))
            for case in along_either_axis(rows, statistics=["describe"])
        ],
        every_mode=False,
    ),
    Property(
        "follows the rule on the device's own arrays",
        follows_the_rule,
        _calls(cases.recipes(_SHAPES, resident=True), 4, resident=st.just(True)),
        effort=0.3,
        every_mode=False,
    ),
    Property(
        "sums large arrays",
        follows_the_rule,
        examples=large_arrays("float32", "sum"),
    ),
    Property(
        "follows the rule on large arrays",
        follows_the_rule,
        examples=[
            *large_arrays("float64", "describe"),
            *large_arrays("int16", "argmax"),
            {
                "array": fixed_cases.spread_out("float32", 3 * LARGE, slice(33, 34)),
                "statistics": ["var"],
                "skipna": True,
                "settings": {"chunk": LARGE},
            },
        ],
        every_mode=False,
    ),
    Property(
        "agrees with other devices",
        agrees_with_other_devices,
        examples=[
            {"array": _dense("float64", [LARGE - 1], 1000)},
            {"array": _dense("float32", [1000, 3], 2), "axis": 1},
        ],
        every_mode=False,
    ),
    Property(
        "follows the rule on large arrays of every dtype",
        follows_the_rule,
        _LARGE_CALLS,
        examples=[
            case
            for dtype in DTYPES
            for family in (*_FAMILIES, "prod")
            for skipna in {False, dtype in FLOATS}
            for case in large_arrays(dtype, family, skipna=skipna)
        ],
        effort=0.2,
        thorough_only=True,
    ),
    Property(
        "follows the rule on large arrays in any chunks",
        follows_the_rule,
        in_chunks(_LARGE_CALLS),
        effort=0.2,
        thorough_only=True,
    ),
    Property(
        "follows the rule in any launch geometry",
        follows_the_rule,
        _calls(cases.recipes(_SHAPES | cases.LARGE_SHAPES), 2, settings=cases.ANY_SETTINGS),
        effort=0.2,
        thorough_only=True,
    ),
    Property(
        "follows the rule on the device's own large arrays",
        follows_the_rule,
        _calls(cases.recipes(cases.LARGE_SHAPES, resident=True), 2, resident=st.just(True)),
        effort=0.1,
        thorough_only=True,
    ),
    Property(
        "agrees with other devices on large arrays",
        agrees_with_other_devices,
        st.fixed_dictionaries(
            {
                "array": st.builds(
                    _dense,
                    st.sampled_from(FLOATS),
                    cases.LARGE_SHAPES,
                    st.integers(0, 12),
                    st.integers(0, 999),
                ),
                "axis": st.sampled_from([None, 0, -1]),
            }
        ),
        effort=0.03,
        thorough_only=True,
    ),
]
