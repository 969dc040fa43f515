"""Finds the cases of an INPUT path: a manifest, an archive, a model or a folder."""

import posixpath
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.cases import archives, manifest
from harness.cases.archives import Archive, Files, Folder, is_archive, member_name, open_archive, read_head
from harness.cases.case import Recipe
from harness.cases.compression import is_compressed
from harness.cases.folder_walk import needs_converter, walk
from harness.cases.kind import CaseKind, as_label
from harness.cases.layout import AOSP_ARCHIVES, MANIFESTS, Layout, manifest_beside
from harness.cases.manifest import DisabledLabels, ManifestEntry, parse_manifest, read_manifest
from harness.cases.models import ModelFiles
from harness.cases.ziptest import EXAMPLES, MODEL, SCRIPT, load_zip_test, loaded_models, zip_test_digest
from harness.errors import InputError, not_utf8, unreadable
from harness.files import NOT_UTF8
from harness.graph.tflite_reader import is_tflite

Generate = Callable[[str], Iterable[Recipe]]
"""Gives the cases of a label, family or wildcard."""
Convert = Callable[[Path], Path]
"""Gives the TFLite file that a SavedModel folder or a `.keras` file becomes."""

_KINDS = "a manifest, a zip, tar or folder of zip tests, a TFLite model or a folder of models"


def recipes(
    path: Path, *, include_disabled: bool, models: ModelFiles, generate: Generate, convert: Convert
) -> Iterator[Recipe]:
    """The cases that a file or folder holds or names. A label may come twice.

    A fault of the INPUT as a whole raises InputError here; one of a single case raises it from that recipe's `load`.
    """
    source, count = _Source(path, include_disabled, models, generate, convert), 0
    try:
        for count, recipe in enumerate(source.recipes(), 1):
            if count > manifest.MAX_CASES:
                raise manifest.too_many_cases(path)
            if NOT_UTF8.search(recipe.origin):
                raise not_utf8(recipe.origin)
            yield recipe
    except OSError as error:
        raise unreadable(error.filename or path, error) from None
    if not count and source.met_disabled:
        raise InputError(f"{path}: all its cases are marked DISABLED_. Add --include-disabled to use them.")
    if not count and source.onnx_model:
        raise _onnx_error(source.onnx_model)
    if not count:
        raise InputError(f"{path}: it holds no cases. Give {_KINDS}.")


@dataclass
class _Source:
    path: Path
    include_disabled: bool
    models: ModelFiles
    generate: Generate
    convert: Convert
    met_disabled: bool = False
    onnx_model: Path | None = None
    """The first that was found in a folder."""

    def recipes(self) -> Iterable[Recipe]:
        path = self.path
        if needs_converter(path):
            return self.converted(path, path.resolve().name, path)
        if path.is_dir():
            return (recipe for name in walk(path) for recipe in self.file(name))
        if not path.is_file():  # A pipe can be read only once, from its start to its end.
            return self.manifest(path)
        head = read_head(path)
        if is_tflite(head) or path.suffix == ".tflite":
            return self.models.recipes(path, path.name, path, alone=True)
        if is_archive(path.name, head) or is_compressed(head):
            return self.archive(path)
        if path.suffix.lower() == ".onnx":
            raise _onnx_error(path)
        stem = path.name.removesuffix(SCRIPT)
        if path.name.endswith(SCRIPT) and (b"load_model" in head or path.with_name(stem + MODEL).exists()):
            return [_zip_test(Folder(path.parent), stem, as_label(stem), path)]
        if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{path}: not text, an archive or a TFLite model (no TFL3 identifier). Give {_KINDS}.")
        return self.manifest(path)

    def file(self, name: str) -> Iterable[Recipe]:
        """The cases of something that was found in a folder."""
        file = self.path / name
        if file.name in MANIFESTS:
            return self.manifest(file)
        if file.is_dir():
            return self.converted(file, name, self.path)
        if file.exists() and not file.is_file():
            return []
        if name.endswith(SCRIPT):
            return [_unlisted_zip_test(Folder(self.path), name)]
        if file.suffix == MODEL and file.stem + SCRIPT in Folder(file.parent):
            return []
        # Only a model at the top has the same label when it is given by itself.
        origin = self.path if "/" in name else file
        if needs_converter(file):
            return self.converted(file, name, origin)
        if file.suffix.lower() == ".tflite" or is_tflite(head := read_head(file)):
            return self.models.recipes(file, name, origin)
        if is_archive(name, head) or (is_compressed(head) and archives.compresses_tests(file)):
            return self.archive(file)
        if file.suffix.lower() == ".onnx":
            self.onnx_model = self.onnx_model or file
        return []

    def converted(self, path: Path, name: str, origin: Path) -> Iterable[Recipe]:
        return self.models.recipes(self.convert(path), name, origin, source=path, alone=path == self.path)

    def manifest(self, path: Path) -> Iterator[Recipe]:
        lines = read_manifest(path)
        packed = [path.with_name(name) for name in AOSP_ARCHIVES if name in Folder(path.parent)]
        places: list[Files] = [Folder(path.parent), *(open_archive(each) for each in packed[:1] if not each.is_dir())]
        prefixes = _prefixes(path.name)

        def select(line: ManifestEntry) -> Iterable[Recipe]:
            for files in places:
                if stem := _find(files, prefixes, line):
                    return [_zip_test(files, stem, line.label, path)]
            if line.stem != line.label and not line.stem.startswith("/"):
                raise InputError(
                    f"there is no zip test {line.stem[:80]!r}. Write one label, family or wildcard a line."
                )
            return self.generate(line.label)

        return self.listed(lines, path, select)

    def archive(self, path: Path) -> Iterator[Recipe]:
        archive = open_archive(path)
        if (beside := manifest_beside(path)) and beside.is_file():
            yield from self.packed(archive, "", read_manifest(beside), beside)
            return
        # macOS packs a hidden `._NAME` beside each file.
        names = [name for name in archive if "/._" not in f"/{name}"]
        manifests = [name for name in names if name.rpartition("/")[2] in MANIFESTS]
        if sum(archive.member(name).size for name in manifests) > manifest.MAX_BYTES:
            raise manifest.too_large(path)
        listed_folders = {posixpath.dirname(name) for name in manifests}
        unlisted = [name for name in names if not _is_under(name, listed_folders)]
        scripts = [name for name in unlisted if name.endswith(SCRIPT)]
        if len(scripts) > manifest.MAX_CASES:
            raise manifest.too_many_cases(path)
        _check_nothing_is_left(archive, unlisted)
        for name in manifests:
            lines = parse_manifest(archive.read(name, manifest.MAX_BYTES), path / name)
            yield from self.packed(archive, posixpath.dirname(name), lines, path / name)
        yield from (_unlisted_zip_test(archive, name) for name in scripts)

    def packed(self, archive: Archive, folder: str, lines: Sequence[ManifestEntry], subject: Path) -> Iterator[Recipe]:
        """A case that an archive lacks is at fault when it is loaded. It is never built in its place."""
        prefixes = [posixpath.join(folder, prefix) for prefix in _prefixes(subject.name)]

        def select(line: ManifestEntry) -> Iterable[Recipe]:
            stem = _find(archive, prefixes, line) or posixpath.join(folder, line.stem.lstrip("/"))
            return [_zip_test(archive, stem, line.label, archive.path)]

        return self.listed(lines, subject, select)

    def listed(
        self, lines: Sequence[ManifestEntry], subject: Path, select: Callable[[ManifestEntry], Iterable[Recipe]]
    ) -> Iterator[Recipe]:
        """Where lines overlap, the first gives the case."""
        disabled = DisabledLabels([] if self.include_disabled else lines)
        seen: set[str] = set()
        stems: dict[str, str] = {}
        for line in lines:
            try:
                if line.disabled and not self.include_disabled:
                    self.met_disabled = True
                elif line.label not in stems:
                    stems[line.label] = line.stem
                    for recipe in select(line):
                        if recipe.label not in disabled and recipe.label not in seen:
                            seen.add(recipe.label)
                            yield recipe
                elif stems[line.label] != line.stem:
                    raise InputError(f"an earlier line gives the label {line.label} to other files. Rename one.")
            except InputError as error:
                raise InputError(f"{subject}:{line.number}: {error}") from None


def _onnx_error(path: Path) -> InputError:
    return InputError(
        f"{path}: an ONNX model, and only TFLite models can be run. Convert it, for example with onnx2tf "
        f"(onnx2tf -i {shlex.quote(str(path))} -o converted), and give a .tflite file from that folder."
    )


def _check_nothing_is_left(archive: Archive, names: list[str]) -> None:
    """Refuses an archive or a model among the members that no manifest or script accounts for."""
    stems = {name.removesuffix(SCRIPT) for name in names if name.endswith(SCRIPT)}
    loaded: set[str] | None = None
    for name in names:
        if name.endswith(SCRIPT) or (name.endswith((MODEL, EXAMPLES)) and name.rpartition(".")[0] in stems):
            continue
        head = archive.head(name, archives.HEAD_BYTES)
        if is_tflite(head) or name.endswith((".tflite", "saved_model.pb")):
            if loaded is None:
                loaded = {model for stem in stems for model in loaded_models(archive, stem)}
            is_left = name not in loaded
        else:
            is_left = is_archive(name, head)
        if is_left:
            raise InputError(
                f"{archive.path}: it holds {name[:200]}, and only zip tests are read inside an archive. "
                "Unpack it and give the folder."
            )


def _is_under(name: str, folders: set[str]) -> bool:
    while name:
        name = posixpath.dirname(name)
        if name in folders:
            return True
    return False


def _zip_test(files: Files, stem: str, label: str, origin: Path) -> Recipe:
    own = files.excerpt(stem, (SCRIPT, EXAMPLES, MODEL))
    load, digest = partial(load_zip_test, own, stem, label), partial(zip_test_digest, own, stem)
    return Recipe.stored(label, load, origin, CaseKind.ZIP_TEST, digest)


def _unlisted_zip_test(files: Files, script: str) -> Recipe:
    stem = script.removesuffix(SCRIPT)
    return _zip_test(files, stem, as_label(stem.removeprefix(Layout.AOSP.prefix)), files.path)


def _prefixes(manifest_name: str) -> list[str]:
    """Where a manifest's tests may lie. Its own layout's place comes first, as `x` and `models/x` may both be tests."""
    return [layout.prefix for layout in sorted(Layout, key=lambda layout: layout.manifest != manifest_name)]


def _find(files: Files, prefixes: list[str], line: ManifestEntry) -> str | None:
    """The stem of the line's files, if any of them is there."""
    if (name := member_name(line.stem)) is None:
        raise InputError(f"{line.stem[:200]!r} leaves the manifest's folder. Put the test beside the manifest.")
    # `add.bin` beside a manifest does not make a zip test of the family `add`.
    endings = (SCRIPT, EXAMPLES, MODEL) if "/" in name else (SCRIPT, EXAMPLES)
    stems = (prefix + name for prefix in prefixes)
    return next((stem for stem in stems if any(stem + ending in files for ending in endings)), None)
