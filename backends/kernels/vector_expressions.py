"""Writes a traced formula of floats and bools as C, over the vectors of vector_math.h.

Nothing but our own names and numbers reaches the source: a constant is written as its bits.
"""

from equikern.core.formulas import Formula, Operation

_TEMPLATES = {
    **{"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}"},
    **{"negative": "-{}", "square": "{0} * {0}", "isnan": "{0} != {0}"},
    **{"less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}"},
    **{"greater": "{} > {}", "greater_equal": "{} >= {}", "not_equal": "{} != {}"},
    **{name: f"vector_{name}({{}})" for name in ("sqrt", "floor", "exp", "log", "log1p")},
    **{name: f"{name}({{}}, {{}})" for name in ("minimum", "maximum")},
    **{"absolute": "vector_abs({})", "where": "vector_select({}, {}, {})", "cast": "{} != 0.0"},
}
"""The operations whose last operand is a float."""
_MASK_TEMPLATES = {
    **{f"{kind}_and": "{} & {}" for kind in ("bitwise", "logical")},
    **{f"{kind}_or": "{} | {}" for kind in ("bitwise", "logical")},
    **dict.fromkeys(("bitwise_xor", "logical_xor", "not_equal"), "{} ^ {}"),
    **{"invert": "!{}", "logical_not": "!{}", "equal": "{} == {}", "where": "{} ? {} : {}"},
    "cast": "vector_select({}, (vector)1, (vector)0)",
}
_TYPES = {"bool": "mask", "float64": "vector"}


def needed_operations(formula: Formula) -> dict[int, Operation]:
    """Return the operations that the results depend on, in order, by their indices."""
    needed = set(formula.results)
    for index in reversed(range(len(formula.operations))):
        if index in needed:
            needed.update(formula.operations[index].operands)
    return {index: formula.operations[index] for index in sorted(needed)}


def statements(formula: Formula) -> str:
    """Return C that reads the arguments and writes the results, as vector_formula.cl defines."""
    code = []
    for index, operation in needed_operations(formula).items():
        if operation.dtype not in _TYPES:
            raise TypeError(f"a vector kernel cannot compute in {operation.dtype}")
        code.append(f"{_TYPES[operation.dtype]} v{index} = {_in_c(formula, operation)};")
        code.append(f"(void)v{index};")  # a product may be used only within fused operations
    for place, index in enumerate(formula.results):
        if formula.operations[index].dtype == "bool":
            code.append(f"WRITE(uchar, {place}, {_MASK_TEMPLATES['cast'].format(f'v{index}')});")
        else:
            code.append(f"WRITE(double, {place}, v{index});")
    return " ".join(code)


def _in_c(formula: Formula, operation: Operation) -> str:
    name, bits, is_mask = operation.name, operation.bits, operation.dtype == "bool"
    if name == "argument":
        return f"READ(uchar, {bits}) != 0.0" if is_mask else f"READ(double, {bits})"
    if name == "constant":
        return f"(vector){bits} != 0.0" if is_mask else f"CONSTANT(0x{bits:x}UL)"
    if name in ("add", "subtract") and not is_mask and (fused := _fused(formula, operation)):
        return fused
    taken = formula.operations[operation.operands[-1]].dtype
    templates = _MASK_TEMPLATES if taken == "bool" else _TEMPLATES
    if name not in templates:
        raise TypeError(f"a vector kernel cannot do {name!r} on {taken}")
    return templates[name].format(*(f"v{index}" for index in operation.operands))


def _fused(formula: Formula, operation: Operation) -> str | None:
    """Return a sum or difference as a fused multiply-add, if an operand is a product.

    It is fused even if the product has other uses. So a value has the same bits in every formula
    that computes it, as a price must with and without its Greeks.
    """
    first, second = operation.operands
    sign = "-" if operation.name == "subtract" else ""
    if (product := formula.operations[first]).name == "multiply":
        return f"vector_fma(v{product.operands[0]}, v{product.operands[1]}, {sign}v{second})"
    if (product := formula.operations[second]).name == "multiply":
        return f"vector_fma({sign}v{product.operands[0]}, v{product.operands[1]}, v{first})"
    return None
