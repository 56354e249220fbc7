"""Named arrays that grow with the catalogue, and nest inside one another's state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.batch import Arrays


def grown(array: NDArray[Any], *sizes: int, fill: float = 0) -> NDArray[Any]:
    """Return the array with its first axes lengthened to these sizes."""
    shape = (*sizes, *array.shape[len(sizes) :])
    if shape == array.shape:
        return array
    larger = np.full(shape, fill, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def nested(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}.{key}": array for key, array in arrays.items()}


def part(name: str, arrays: Arrays) -> Arrays:
    """Return what `nested` put under this name."""
    start = f"{name}."
    return {key.removeprefix(start): a for key, a in arrays.items() if key.startswith(start)}


def before_bias(array: NDArray[Any], added: int, axes: int = 1) -> NDArray[Any]:
    """Insert zeros before the last entry, the bias, of each of the last axes."""
    for axis in range(-axes, 0):
        array = np.insert(array, np.full(added, array.shape[axis] - 1), 0, axis=axis)
    return array
