"""Everything that an INPUT path can be."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from harness.cases.archives import Archive, Folder, is_archive, member_name, open_archive, read_head
from harness.cases.case import Recipe
from harness.cases.destination import AOSP_ARCHIVE
from harness.cases.manifest import Disabled, Line, parse_manifest
from harness.cases.models import ModelFiles, as_label
from harness.cases.ziptest import EXAMPLES, MODEL, SCRIPT, Layout, load_zip_test
from harness.errors import InputError, not_utf8
from harness.files import MAX_TEXT_BYTES, decode_text, read_text
from harness.graph.model import Shape
from harness.graph.tflite_reader import is_tflite

Generate = Callable[[str], Iterable[Recipe]]
Convert = Callable[[Path], Path]
"""Gives the TFLite file that a SavedModel folder or a `.keras` file becomes."""

MAX_CASES = 1_000_000
_MANIFESTS = tuple(layout.manifest for layout in Layout)
_KINDS = "a manifest, a zip, tar or folder of zip tests, a TFLite model or a folder of models"


def recipes(
    path: Path,
    *,
    include_disabled: bool,
    seed: int,
    shapes: Mapping[str, Shape],
    generate: Generate,
    convert: Convert | None = None,
) -> Iterator[Recipe]:
    """The cases that a file or folder holds or names. `generate` gives those of a label, family or wildcard.

    A fault of the INPUT as a whole raises InputError here; one of a single case raises it from that recipe's `load`.
    """
    models = ModelFiles(seed, shapes)
    source = _Source(path, include_disabled, generate, convert, models)
    found = list(islice(source.recipes(), MAX_CASES + 1))
    if len(found) > MAX_CASES:
        raise InputError(f"{path}: more than the limit of {MAX_CASES:,} cases. Split it.")
    if not found and source.met_disabled:
        raise InputError(f"{path}: it holds no cases but DISABLED_ ones. Add --include-disabled to take those.")
    if not found:
        raise InputError(f"{path}: it holds no cases. Give {_KINDS}.")
    for origin in {recipe.origin for recipe in found}:
        if re.search("[\\ud800-\\udfff]", origin):
            raise not_utf8(origin)
    models.check_shapes_were_used(path)
    _check_distinct(found, path)
    return iter(found)


def needs_converter(path: Path) -> bool:
    return (path / "saved_model.pb").exists() if path.is_dir() else path.suffix == ".keras"


@dataclass
class _Source:
    path: Path
    include_disabled: bool
    generate: Generate
    convert: Convert | None
    models: ModelFiles
    met_disabled: bool = False

    def recipes(self) -> Iterable[Recipe]:
        path = self.path
        if needs_converter(path):
            return self.converted(path, path.resolve().name, path)
        if path.is_dir():
            return self.folder()
        head = b"" if path.exists() and not path.is_file() else read_head(path)  # A pipe can be read only once.
        if is_tflite(head) or path.suffix == ".tflite":
            return self.models.recipes(path, path.name, path, alone=True)
        if is_archive(head) or path.suffix in (".zip", ".tar"):
            return self.archive(path)
        if path.name.endswith(SCRIPT) and (b"load_model" in head or _sibling(path, MODEL).exists()):
            stem = path.name.removesuffix(SCRIPT)
            return [self.zip_test(path.parent, stem, as_label(stem), path)]
        if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{path}: not text, an archive or a TFLite model (no TFL3 identifier). Give {_KINDS}.")
        return self.manifest(path)

    def folder(self) -> Iterator[Recipe]:
        """A folder with a manifest holds just what that lists."""

        def refuse(error: OSError) -> None:
            raise InputError(f"{error.filename}: {error.strerror}. Check its permissions.")

        for text, folders, files in os.walk(self.path, onerror=refuse):
            here = Path(text)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            if manifests := [here / name for name in _MANIFESTS if name in files]:
                folders.clear()
                yield from (recipe for manifest in manifests for recipe in self.manifest(manifest))
            elif needs_converter(here):
                folders.clear()
                yield from self.converted(here, here.relative_to(self.path).as_posix(), self.path)
            else:
                names = {name for name in files if not name.startswith(".")}
                yield from (recipe for name in sorted(names) for recipe in self.file(here / name, names))

    def file(self, file: Path, siblings: set[str]) -> Iterable[Recipe]:
        name = file.relative_to(self.path).as_posix()
        if file.is_fifo() or file.is_socket():
            return []
        if name.endswith(SCRIPT):
            stem = name.removesuffix(SCRIPT)
            return [self.zip_test(self.path, stem, as_label(stem.removeprefix(Layout.AOSP.prefix)), self.path)]
        if file.suffix == MODEL and file.stem + SCRIPT in siblings:
            return []
        if file.suffix in (".zip", ".tar"):
            return self.archive(file)
        # Only a model at the top has the same label when it is given by itself.
        origin = self.path if "/" in name else file
        if needs_converter(file):
            return self.converted(file, name, origin)
        if file.suffix == ".tflite" or (file.is_file() and is_tflite(read_head(file))):
            return self.models.recipes(file, name, origin)
        return []

    def converted(self, path: Path, name: str, origin: Path) -> Iterable[Recipe]:
        if self.convert is None:
            raise InputError(f"{path}: a TensorFlow model cannot be used here. Convert it to .tflite first.")
        return self.models.recipes(self.convert(path), name, origin, source=path, alone=path == self.path)

    def manifest(self, path: Path) -> Iterator[Recipe]:
        lines = list(parse_manifest(read_text(path), path))
        packed = path.with_name(AOSP_ARCHIVE)
        archives = [Folder(path.parent), *([open_archive(packed)] if packed.is_file() else [])]

        def select(line: Line) -> Iterable[Recipe]:
            for archive in archives:
                if stem := _find(archive, "", line):
                    return [self.zip_test(archive.path, stem, line.label, path)]
            return self.generate(line.label)

        return self.listed(lines, path, select)

    def archive(self, path: Path) -> Iterator[Recipe]:
        archive = open_archive(path)
        inside = [name for name in archive if posixpath.basename(name) in _MANIFESTS]
        beside = path.with_name(Layout.AOSP.manifest)
        if path.name == AOSP_ARCHIVE and beside.is_file():
            yield from self.packed(archive, "", read_text(beside), beside)
        elif inside:
            room = MAX_TEXT_BYTES
            for name in inside:
                data = archive.read(name, room)
                room -= len(data)
                yield from self.packed(archive, posixpath.dirname(name), decode_text(data, path / name), path / name)
        else:
            # macOS packs a hidden `._NAME` beside each file.
            scripts = (name for name in archive if name.endswith(SCRIPT) and "/._" not in f"/{name}")
            for stem in (name.removesuffix(SCRIPT) for name in scripts):
                yield self.zip_test(path, stem, as_label(stem.removeprefix(Layout.AOSP.prefix)), path)

    def packed(self, archive: Archive, folder: str, manifest: str, subject: Path) -> Iterator[Recipe]:
        """A case that an archive lacks is at fault when it is loaded. It is never built in its place."""

        def select(line: Line) -> Iterable[Recipe]:
            stem = _find(archive, folder, line) or posixpath.join(folder, line.stem.lstrip("/"))
            return [self.zip_test(archive.path, stem, line.label, archive.path)]

        return self.listed(list(parse_manifest(manifest, subject)), subject, select)

    def listed(self, lines: list[Line], subject: Path, select: Callable[[Line], Iterable[Recipe]]) -> Iterator[Recipe]:
        disabled = Disabled([] if self.include_disabled else lines)
        seen: set[str] = set()
        stems: dict[str, str] = {}
        for line in lines:
            if line.disabled and not self.include_disabled:
                self.met_disabled = True
                continue
            try:
                if line.label in stems:
                    if stems[line.label] != line.stem:
                        raise InputError(f"an earlier line gives the label {line.label} to other files. Rename one.")
                    continue
                stems[line.label] = line.stem
                for recipe in select(line):
                    if recipe.label not in seen and recipe.label not in disabled:
                        seen.add(recipe.label)
                        yield recipe
            except InputError as error:
                raise InputError(f"{subject}:{line.number}: {error}") from None

    def zip_test(self, archive: Path, stem: str, label: str, origin: Path) -> Recipe:
        return Recipe(label, partial(load_zip_test, archive.absolute(), stem, label), str(origin))


def _check_distinct(found: list[Recipe], path: Path) -> None:
    """A generated case may be named twice. Two stored ones under one label would hide each other."""
    first: dict[str, Recipe] = {}
    for recipe in found:
        other = first.setdefault(recipe.label, recipe)
        if other is not recipe and not (other.origin == recipe.origin == recipe.label):
            raise InputError(
                f"{path}: two cases have the label {recipe.label}, in {other.origin} and in {recipe.origin}. "
                "Run them apart."
            )


def _sibling(script: Path, ending: str) -> Path:
    return script.with_name(script.name.removesuffix(SCRIPT) + ending)


def _find(archive: Archive, folder: str, line: Line) -> str | None:
    """The stem of the line's files, if any of them is there."""
    if (name := member_name(line.stem)) is None:
        raise InputError(f"{line.stem[:200]!r} leaves the manifest's folder. Put the test beside the manifest.")
    # `add.bin` beside a manifest does not make a zip test of the family `add`.
    endings = (SCRIPT, EXAMPLES, MODEL) if "/" in name else (SCRIPT, EXAMPLES)
    for layout in Layout:
        stem = posixpath.join(folder, layout.prefix + name)
        if any(stem + ending in archive for ending in endings):
            return stem
    return None
