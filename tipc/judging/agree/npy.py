"""Reads `.npy` arrays one block at a time, without unpickling anything."""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from tipc.judging.files import Unusable

_LARGEST_ITEM = 1 << 20
_HEADER_BYTES = 1 << 14  # NumPy itself refuses a header of over 10,000 bytes.


class StoredArray:
    def __init__(self, stream: IO[bytes], size: int, name: str) -> None:
        """Reads the header of an array from a stream that is `size` bytes long."""
        self.stream, self._name = stream, name
        start = io.BytesIO(stream.read(_HEADER_BYTES))
        try:
            is_first_version = npy_format.read_magic(start) == (1, 0)
            read = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
            shape, self.is_fortran, self.dtype = read(start)
        except Exception:  # The header is a Python literal, which can be wrong in many ways.
            raise Unusable(f"{name} is not an array that numpy.save wrote") from None
        self.shape: tuple[int, ...] = shape
        self._offset = start.tell()
        if self.dtype.hasobject:
            raise Unusable(f"{name} holds Python objects, which tipc never unpickles; save plain numbers")
        if not 0 < self.dtype.itemsize <= _LARGEST_ITEM or min(shape, default=0) < 0 or self.dtype.shape:
            raise Unusable(f"{name} has a type or shape that tipc cannot compare")
        if size != (expected := self._offset + math.prod(shape) * self.dtype.itemsize):
            raise Unusable(f"{name} is cut short" if size < expected else f"{name} goes on after its array")

    def block(self, corner: Sequence[int], size: Sequence[int]) -> NDArray[Any]:
        order = slice(None, None, -1 if self.is_fortran else 1)
        shape, corner, size = (self.shape or (1,))[order], corner[order], size[order]
        strides = [math.prod(shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(shape))]
        first = self._offset + sum(index * stride for index, stride in zip(corner, strides, strict=True))
        # The values are contiguous in the file from the last axis that the block covers only in part.
        cut = max((axis for axis in range(len(shape)) if size[axis] != shape[axis]), default=0)
        length = size[cut] * strides[cut]
        rows = []
        for steps in itertools.product(*(range(0, size[axis] * strides[axis], strides[axis]) for axis in range(cut))):
            if self.stream.tell() != (place := first + sum(steps)):
                self.stream.seek(place)
            rows.append(self.stream.read(length))
            if len(rows[-1]) != length:
                raise Unusable(f"{self._name} is cut short")
        values = np.frombuffer(b"".join(rows), self.dtype).reshape(size)
        return values.T if self.is_fortran else values


def blocks(one: StoredArray, other: StoredArray, most: int) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """Splits two arrays of the same shape into blocks of at most `most` values.

    Yields the index of each block's first value, and the block's shape.
    """
    order = slice(None, None, -1 if one.is_fortran else 1)
    shape = (one.shape or (1,))[order]
    if 0 in shape:
        return
    size = [1] * len(shape)
    if one.is_fortran != other.is_fortran:  # Roughly square blocks allow long reads in both C and Fortran order.
        _grow(size, shape, range(len(shape)), math.isqrt(most))
    _grow(size, shape, range(len(shape))[::-1], most)
    _grow(size, shape, range(len(shape)), most)
    for corner in itertools.product(*map(range, [0] * len(shape), shape, size)):
        yield corner[order], [min(most, end - at) for most, end, at in zip(size, shape, corner, strict=True)][order]


def _grow(size: list[int], shape: Sequence[int], axes: range, most: int) -> None:
    for axis in axes:
        size[axis] = min(shape[axis], max(most // (math.prod(size) // size[axis]), size[axis]))
