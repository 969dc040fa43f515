"""Simplifies a TFLite model file, and checks the result against the reference before it writes it."""

import filecmp
import io
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from harness.cases.archives import open_zip
from harness.cases.case import Recipe
from harness.cases.models import ModelFiles
from harness.errors import InputError
from harness.files import read_bytes, write_atomically
from harness.graph.loading import parse_model
from harness.graph.model import Array, Model
from harness.graph.rewrites import fuse_transposes
from harness.graph.tflite_reader import MAX_MODEL_BYTES, is_tflite, read_tflite
from harness.graph.tflite_writer import write_tflite
from harness.judge import reference
from harness.workers.pool import Failure, Workers

# These refer to tensors or nodes by index, and a model runs without them.
_STALE_METADATA = ("OfflineMemoryAllocation", "model_control_dependencies")


class Simplified(msgspec.Struct, frozen=True):
    """What `simplify` did to a model."""

    out: str
    nodes_before: int
    nodes_after: int
    rewrites: int
    checked: bool
    """Both models ran on the reference and gave the same outputs. A model with nothing to fuse is only copied."""


def simplify(path: Path | str, out: Path | str, *, check: bool = True) -> Simplified:
    """Fuses transpose chains. The check uses the inputs in `NAME.npz`, or else seeded ones, for every signature."""
    path, out = Path(path), Path(out)
    if out.is_file() and path.is_file():
        _check_replaceable(out, path)
    data, nodes_before, nodes_after, rewrites = _fused(path)
    if checked := check and bool(rewrites):
        _check(path, data)
    try:
        write_atomically(out, data)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}. Give --out a file that can be written.") from None
    return Simplified(str(out), nodes_before, nodes_after, rewrites, checked)


def _check_replaceable(out: Path, path: Path) -> None:
    if out.samefile(path):
        raise InputError(f"{out}: this is the model itself. Give --out another file, so that the original stays.")
    if out.stat().st_size and not _is_earlier_result(out) and not filecmp.cmp(out, path, shallow=False):
        raise InputError(f"{out}: not an earlier result, and it would be replaced. Delete it, or give another --out.")


def _is_earlier_result(path: Path) -> bool:
    """Only what this package wrote comes out the same, byte for byte, when it is written again."""
    try:
        data = read_bytes(path, MAX_MODEL_BYTES)
        return data.startswith(write_tflite(read_tflite(data)))
    except InputError:
        return False


def _fused(path: Path) -> tuple[bytes, int, int, int]:
    """The new file, the nodes before and after, and the rewrites. The original is let go of before the check."""
    data = read_bytes(path, MAX_MODEL_BYTES)
    if not is_tflite(data):
        raise InputError(f"{path}: not a TFLite model, and only those can be written. Convert it to .tflite first.")
    model = parse_model(data, path)
    before = len(list(model.nodes()))
    if rewrites := fuse_transposes(model):
        data = _with_attachments(_rewritten(model, path), path)
    return data, before, len(list(model.nodes())), rewrites


def _rewritten(model: Model, path: Path) -> bytes:
    for graph in model.graphs:
        graph.order = []
    for signature in model.signatures:
        named = {*signature.inputs.values(), *signature.outputs.values()}
        if not named.issubset(model.graphs[signature.graph].tensors()):
            raise InputError(f"{path}: signature '{signature.key}' names an inner tensor. Convert the model again.")
    for name in _STALE_METADATA:
        model.metadata.pop(name, None)
    return write_tflite(model)


def _with_attachments(flatbuffer: bytes, original: Path) -> bytes:
    """TFLite's metadata tools append label files and vocabularies to a model as a zip archive."""
    if not zipfile.is_zipfile(original):
        return flatbuffer
    attachments, packed = open_zip(original), io.BytesIO(flatbuffer)
    with zipfile.ZipFile(packed, "a") as archive:
        for name in attachments:
            archive.writestr(name, attachments.read(name, MAX_MODEL_BYTES - packed.tell()))
    return packed.getvalue()


def _check(path: Path, simplified: bytes) -> None:
    with Workers(1) as workers:
        recipes = ModelFiles(0, {}).recipes(path, path.name, path, alone=True)
        results = list(workers.map(partial(_gives_the_same, simplified), recipes))
    for same in results:
        if isinstance(same, Failure):
            raise InputError(
                f"{path}: cannot check the result: {same.message.rstrip('.')}. --no-check skips the check."
            )
        if not same:
            raise InputError(f"{path}: the simplified model gives other outputs, so it was not written. Report this.")


def _gives_the_same(simplified: bytes, recipe: Recipe) -> bool:
    case = recipe.load()
    if case.left_out:
        names = ", ".join(sorted(set(case.left_out.values())))
        raise reference.Unrunnable(f"TFLite has no kernel for its custom operator {names}")
    before, after = reference.outputs(case), reference.outputs(replace(case, flatbuffer=simplified))
    return all(_equal(a, b) for x, y in zip(before, after, strict=True) for a, b in zip(x, y, strict=True))


def _equal(a: Array, b: Array) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind in "fc")
