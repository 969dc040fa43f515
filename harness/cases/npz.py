"""A model's own inputs in `NAME.npz`, which may hold many samples. They are read a few at a time."""

from __future__ import annotations

import itertools
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from harness.cases.ports import MAX_INPUT_ELEMENTS, count_elements
from harness.errors import InputError, unreadable
from harness.graph.model import Array, DType, Shape, Tensor

MAX_SAMPLES = 100_000
MAX_SAMPLE_BYTES = 1 << 30
MAX_BATCH_ELEMENTS = 1 << 22
"""A dynamic batch with more elements is taken for samples, since all its tensors would be in memory at once."""

_Header = tuple[Shape, bool, np.dtype[Any]]
"""An array's shape, whether it is in Fortran order, and its type."""

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, TokenError, OverflowError),
)


@dataclass(frozen=True, slots=True)
class Column:
    """The array that holds one input."""

    name: str
    dtype: DType
    shape: Shape
    """Of one sample."""
    samples: int | None
    """None if the array is a single value, which every sample shares."""
    quantized: bool


@dataclass(frozen=True, slots=True)
class Samples:
    """The samples in a file, with one column for each input of the model."""

    path: Path
    columns: tuple[Column, ...]

    @classmethod
    def open(cls, path: Path, names: Sequence[str], tensors: Sequence[Tensor]) -> Samples:
        """Checks the arrays of these names against the inputs that they are for. It reads only their headers."""
        with _opened(path) as archive:
            given = [(name, _read_header(archive, name), tensor) for name, tensor in zip(names, tensors, strict=True)]
        large = {
            shape[0] for _, (shape, *_), t in given if _is_batch(shape, t) and math.prod(shape) > MAX_BATCH_ELEMENTS
        }
        columns = tuple(_column(path, name, header, tensor, large) for name, header, tensor in given)
        if len(counts := {column.samples for column in columns if column.samples}) > 1:
            numbers = " and ".join(map(str, sorted(counts)))
            raise InputError(f"{path}: its arrays hold {numbers} samples. Give each the same number.")
        return cls(path, columns)

    def __len__(self) -> int:
        return max((column.samples or 1 for column in self.columns), default=1)

    def __iter__(self) -> Iterator[list[Array]]:
        """Each sample's inputs, in the model's types."""
        with _opened(self.path) as archive, ExitStack() as stack:
            files = [stack.enter_context(_member(archive, column.name)) for column in self.columns]
            readers = [self._values(file, column) for file, column in zip(files, self.columns, strict=True)]
            for _ in range(len(self)):
                yield [next(reader) for reader in readers]

    def _values(self, file: IO[bytes], column: Column) -> Iterator[Array]:
        _, is_fortran, dtype = _header(file)
        for number in range(column.samples or 1):
            data = file.read(dtype.itemsize * math.prod(column.shape))
            array = np.ndarray(column.shape, dtype, data, order="F" if is_fortran else "C")
            if (converted := _converted(array, column.dtype)) is None:
                subject = f"{self.path}: {column.name!r}" + (f", sample {number}," if column.samples else "")
                hint = "Quantize them first" if column.quantized and dtype.kind == "f" else "Convert the array"
                raise InputError(
                    f"{subject} holds {dtype} values that the input's type, {column.dtype}, cannot. {hint}."
                )
            yield (values := converted)
        yield from itertools.repeat(values)


def array_names(path: Path) -> list[str]:
    with _opened(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def fits(shape: Shape, tensor: Tensor) -> bool:
    """Whether an input may be given this shape."""
    declared = tensor.shape_signature or tensor.shape
    return len(shape) == len(declared) and all(
        size >= 0 and wanted in (-1, size) for size, wanted in zip(shape, declared, strict=True)
    )


def misfit(shape: Shape, tensor: Tensor) -> str:
    declared = tensor.shape_signature or tensor.shape
    free = "where only -1 may change" if -1 in declared else "with no dynamic size"
    return f"the shape {list(shape)}, but the model declares {list(declared)}, {free}"


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except OSError as error:
        raise unreadable(path, error) from None
    except _DAMAGE:
        raise InputError(
            f"{path}: it is corrupt, or holds pickled objects. Save arrays of numbers or strings with numpy.savez."
        ) from None


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    return archive.open(f"{name}.npy" if f"{name}.npy" in archive.namelist() else name)


def _header(file: IO[bytes]) -> _Header:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    if dtype.hasobject:
        raise ValueError("pickled")
    return shape, is_fortran, dtype


def _read_header(archive: zipfile.ZipFile, name: str) -> _Header:
    with _member(archive, name) as file:
        return _header(file)


def _is_batch(shape: Shape, tensor: Tensor) -> bool:
    """Whether the shape is several rows of an input whose first size is dynamic."""
    return len(shape) > 1 and shape[0] > 1 and fits(shape, tensor) and fits((1, *shape[1:]), tensor)


def _column(path: Path, name: str, header: _Header, tensor: Tensor, large_batches: Set[int]) -> Column:
    shape, is_fortran, dtype = header
    subject, samples = f"{path}: {name!r}", None
    if not fits(shape, tensor) or (_is_batch(shape, tensor) and shape[0] in large_batches):
        # The samples have an axis of their own, or take the place of a batch of one.
        one = next((each for each in (shape[1:], (1, *shape[1:])) if shape and fits(each, tensor)), None)
        if one is None:
            raise InputError(f"{subject} has {misfit(shape, tensor)}. Reshape the array.")
        samples, shape = shape[0], one
        if not 0 < samples <= MAX_SAMPLES:
            raise InputError(f"{subject} holds {samples:,} samples. Give from 1 to {MAX_SAMPLES:,}.")
        if is_fortran and samples > 1:
            raise InputError(f"{subject} holds samples in Fortran order. Save numpy.ascontiguousarray of it.")
    elements = count_elements([shape])
    if elements > MAX_INPUT_ELEMENTS or elements * dtype.itemsize > MAX_SAMPLE_BYTES:
        raise InputError(f"{subject} has more than the limit of {MAX_INPUT_ELEMENTS:,} elements. Use a smaller one.")
    return Column(name, tensor.dtype, shape, samples, tensor.quantization is not None)


def _converted(array: Array, dtype: DType) -> Array | None:
    """NumPy's default float64 and int64 are taken where no more than float rounding is lost."""
    kind = array.dtype.kind
    if dtype is DType.STRING:
        encoded = np.strings.encode(array, errors="replace") if kind == "U" else array
        return np.asarray(encoded).astype(object) if kind in "SU" else None
    if dtype.numpy.hasobject or kind not in {"f": "fiub", "c": "cfiub"}.get(dtype.numpy.kind, "iub"):
        return None
    with np.errstate(over="ignore"):
        converted = array.astype(dtype.numpy, order="C", copy=False)
    if converted is array:
        return array
    if dtype.numpy.kind in "fc":
        return converted if np.array_equal(np.isfinite(converted), np.isfinite(array)) else None
    return converted if np.array_equal(converted, array) else None
