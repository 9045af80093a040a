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
    **{"product_add": "vector_fma({}, {}, {})", "product_subtract": "vector_fma({}, {}, -{})"},
    **{"add_product": "vector_fma({}, {}, {})", "subtract_product": "vector_fma(-{}, {}, {})"},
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
    """Return the operations, fused, that the results depend on: in order, by their indices."""
    operations = [_fused(formula, operation) for operation in formula.operations]
    needed = set(formula.results)
    for index in reversed(range(len(operations))):
        if index in needed:
            needed.update(operations[index].operands)
    return {index: operations[index] for index in sorted(needed)}


def statements(formula: Formula) -> str:
    """Return C that reads the arguments and writes the results, as vector_formula.cl defines."""
    code = []
    for index, operation in needed_operations(formula).items():
        if operation.dtype not in _TYPES:
            raise TypeError(f"a vector kernel cannot compute in {operation.dtype}")
        code.append(f"{_TYPES[operation.dtype]} v{index} = {_in_c(formula, operation)};")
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
    taken = formula.operations[operation.operands[-1]].dtype
    templates = _MASK_TEMPLATES if taken == "bool" else _TEMPLATES
    if name not in templates:
        raise TypeError(f"a vector kernel cannot do {name!r} on {taken}")
    return templates[name].format(*(f"v{index}" for index in operation.operands))


def _fused(formula: Formula, operation: Operation) -> Operation:
    """Turn a sum or difference with a product for an operand into one fused operation.

    It is fused even if the product has other uses. So a value has the same bits in every formula
    that computes it, as a price must with and without its Greeks.
    """
    if operation.name in ("add", "subtract") and operation.dtype == "float64":
        first, second = operation.operands
        for factors, term, name in ((first, second, "product_{}"), (second, first, "{}_product")):
            if (product := formula.operations[factors]).name == "multiply":
                return Operation(name.format(operation.name), (*product.operands, term), "float64")
    return operation
