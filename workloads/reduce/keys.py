"""Numbers the keys of `ek.reduce_by_key` in sorted order."""

from typing import Any

import numpy as np

from equikern.core.errors import InputError

_REMEDY = "Give integers, or strings; and no key may be missing."


def number_strings(keys: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys, sorted, and each key's place among them; or None, for numbers."""
    dtype, codes = getattr(keys, "dtype", None), None
    if isinstance(keys, list | tuple):
        if not any(isinstance(key, str | bytes) for key in keys):
            return None
        entries = list(keys)
    elif hasattr(keys, "dictionary_encode"):  # pyarrow's
        if np.asarray(keys[:0]).dtype.kind != "O":
            return None
        encoded = keys.dictionary_encode()
        encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
        entries, codes = encoded.dictionary.to_pylist(), np.asarray(encoded.indices.fill_null(-1))
    elif getattr(dtype, "kind", "") not in ("O", "S", "T", "U") or np.ndim(keys) != 1:
        return None
    elif hasattr(keys, "factorize"):  # pandas'
        codes, found = keys.factorize()
        entries = found.tolist()
    else:
        entries = keys.tolist()
    if codes is not None and codes.size and codes.min() < 0:
        raise InputError(f"keys[{codes.argmin()}] is missing", _REMEDY)
    distinct = _sorted(entries, codes)
    places = dict(zip(distinct, range(len(distinct)), strict=True))
    numbers = np.fromiter(map(places.__getitem__, entries), np.int32, len(entries))
    if codes is not None:
        numbers = numbers[codes]
    return np.array(distinct, dtype if isinstance(keys, np.ndarray) else object), numbers


def check_integers(dtype: np.dtype, mask: np.ndarray | None) -> None:
    if dtype.kind not in "biu":
        raise InputError(f"keys has the dtype {dtype}", _REMEDY)
    if mask is not None and mask.any():
        raise InputError(f"keys[{mask.argmax()}] is missing", _REMEDY)


def _sorted(entries: list[Any], codes: np.ndarray | None) -> list[Any]:
    kinds = set(map(type, entries))
    family = next((f for f in (bytes, int) if entries and isinstance(entries[0], f)), str)
    if not all(issubclass(kind, family) for kind in kinds):
        place = next(at for at, entry in enumerate(entries) if not isinstance(entry, family))
        row = place if codes is None else int((codes == place).argmax())
        raise InputError(f"keys[{row}] is {entries[place]!r}", _REMEDY)
    return sorted(set(entries))
