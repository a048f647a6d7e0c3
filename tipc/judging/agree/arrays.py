"""Compares two `.npy` or `.npz` files block by block, so that memory use does not grow with file size."""

import math
import os
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tipc.judging.agree.differences import Differences, File, Mismatch
from tipc.judging.agree.npy import StoredArray, blocks
from tipc.judging.files import Abandoned, Unusable, opened

# This is a block's size as 64-bit numbers. Larger blocks are slower, as each needs fresh memory from the system.
BLOCK_BYTES = 1 << 19


def compare_npy(ours: File, theirs: File, found: Differences) -> None:
    with opened(*ours, largest=None) as one, opened(*theirs, largest=None) as other:
        array = StoredArray(one, os.fstat(one.fileno()).st_size, ours.name)
        _compare(array, StoredArray(other, os.fstat(other.fileno()).st_size, theirs.name), "", found)


def compare_npz(ours: File, theirs: File, found: Differences) -> None:
    with _archive(ours) as one, _archive(theirs) as other:
        for name in sorted(set(one.namelist()) ^ set(other.namelist())):
            what = "has an extra" if name in one.namelist() else "lacks the"
            raise Mismatch(f"it {what} array {found.quoted(name.removesuffix('.npy'))}")
        for name in one.namelist():
            label = name.removesuffix(".npy")
            with ExitStack() as stack:
                try:
                    arrays = [
                        StoredArray(stack.enter_context(each.open(name)), each.getinfo(name).file_size, title)
                        for each, title in ((one, f"{label} in {ours.name}"), (other, f"{label} in {theirs.name}"))
                    ]
                    if arrays[0].is_fortran != arrays[1].is_fortran:  # Seeking in an archive is slow.
                        for array in arrays:
                            array.stream = _copy(array.stream, stack.enter_context(tempfile.TemporaryFile()), found)
                    _compare(arrays[0], arrays[1], label, found)
                except (Abandoned, Mismatch, Unusable):
                    raise
                except Exception as error:  # Each kind of compression has errors of its own.
                    raise Unusable(f"{ours.name} or {theirs.name} cannot be unpacked: {error}") from None


@contextmanager
def _archive(file: File) -> Iterator[zipfile.ZipFile]:
    with opened(*file, largest=None) as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise Unusable(f"{file.name} is not an archive that numpy.savez wrote") from None
        with archive:
            yield archive


def _copy(source: IO[bytes], copy: IO[bytes], found: Differences) -> IO[bytes]:
    source.seek(0)
    while data := source.read(BLOCK_BYTES):
        found.checkpoint()
        copy.write(data)
    return copy


def _compare(ours: StoredArray, theirs: StoredArray, label: str, found: Differences) -> None:
    subject = label or "it"
    if ours.shape != theirs.shape:
        raise Mismatch(f"{subject} has the shape {ours.shape} instead of {theirs.shape}")
    if _kind(ours.dtype) != _kind(theirs.dtype):
        raise Mismatch(f"{subject} has the type {ours.dtype} instead of {theirs.dtype}")
    # Mixing C and Fortran order needs larger blocks.
    block_bytes = BLOCK_BYTES * (1 if ours.is_fortran == theirs.is_fortran else 4)
    for corner, size in blocks(ours, theirs, block_bytes // max(ours.dtype.itemsize, theirs.dtype.itemsize, 8) or 1):
        found.checkpoint()
        _compare_block(ours.block(corner, size), theirs.block(corner, size), label, corner, found)


def _kind(dtype: "np.dtype[Any]") -> object:
    """Returns the kind of a dtype, such as "number" for int32 and float64. Only arrays of one kind are compared."""
    if dtype.names:
        return [(name, dtype[name].shape, _kind(dtype[name].base)) for name in dtype.names]
    if dtype.kind == "V":  # A NaN cannot be recognised in raw bytes.
        raise Mismatch("raw bytes, which is how NumPy saves bfloat16, cannot be compared; save float32")
    return "number" if dtype.kind in "iufc" else dtype.kind


def _compare_block(
    values: NDArray[Any], expected: NDArray[Any], label: str, corner: Sequence[int], found: Differences
) -> None:
    for name in values.dtype.names or ():
        _compare_block(values[name], expected[name], f"{label}.{name}".removeprefix("."), corner, found)
    if values.dtype.names:
        return
    found.total += values.size
    if not (differs := values != expected).any() and not _may_have_been_rounded(values, expected):
        return
    distances = None
    if values.dtype.kind in "iufc":
        differs, distances = _outside_tolerance(values, expected, found)
    if number := int(np.count_nonzero(differs)):
        worst = np.unravel_index(
            np.argmax(differs if distances is None else np.where(differs, distances, -1)), values.shape
        )
        index = [int(at) + start for at, start in zip(worst, [*corner, *[0] * values.ndim], strict=False)]
        difference = math.inf if distances is None else float(distances[worst])
        found.add(f"{label}{index}", _shown(values[worst], found), _shown(expected[worst], found), difference, number)


def _has_long_integers(*arrays: NDArray[Any]) -> bool:
    """Says whether an array holds 64-bit integers, which a 64-bit float cannot always represent."""
    return any(array.dtype.kind in "iu" and array.dtype.itemsize == 8 for array in arrays)


def _may_have_been_rounded(values: NDArray[Any], expected: NDArray[Any]) -> bool:
    return values.dtype != expected.dtype and _has_long_integers(values, expected)


def _outside_tolerance(
    values: NDArray[Any], expected: NDArray[Any], found: Differences
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns a boolean array that marks the values outside the tolerance, and an array of the absolute differences."""
    # The values are widened, so that the subtraction cannot overflow.
    wide = np.result_type(values, expected, np.longdouble if _has_long_integers(values, expected) else np.float64)
    has_integers = values.dtype.kind in "iu" or expected.dtype.kind in "iu"
    with np.errstate(all="ignore"):
        values, expected = values.astype(wide), expected.astype(wide)
        distances = np.where(values == expected, 0, np.abs(values - expected))
        allowed = found.for_floats.atol + found.for_floats.rtol * np.abs(expected)
        if has_integers:
            are_whole = (values == values.round()) & (expected == expected.round())
            allowed = np.where(are_whole, found.for_integers.atol + found.for_integers.rtol * np.abs(expected), allowed)
        agrees = (distances == 0) | ((distances <= allowed) & np.isfinite(distances))
    found.largest = max(found.largest, float(np.max(distances, where=agrees, initial=0)))
    return ~agrees, distances


def _shown(value: Any, found: Differences) -> str:
    if isinstance(value, bytes):
        return found.quoted(value.decode(errors="replace"))
    return found.quoted(str(value)) if isinstance(value, str) else str(value)
