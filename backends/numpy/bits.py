"""Takes masks apart."""

import numpy as np


def each_bit(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every set bit, and the index of the mask that it is from."""
    index = np.arange(len(masks))
    indices, bits = [index[:0]], [masks[:0]]
    while len(masks):
        left = np.flatnonzero(masks != 0)
        index, masks = index.take(left), masks.take(left)
        lowest = masks & -masks
        indices.append(index)
        bits.append(lowest)
        masks = masks ^ lowest
    return np.concatenate(indices), np.concatenate(bits)
