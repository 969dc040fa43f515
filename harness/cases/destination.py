"""Puts zip tests in a folder, a zip or a tar: all of them or none, and never over files from elsewhere."""

import hashlib
import io
import shutil
import tarfile
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.cases.archives import ANY_RATIO_BYTES, Archive, Folder, member_name, open_archive
from harness.cases.script_writer import Layout
from harness.errors import InputError, LabError
from harness.files import MAX_TEXT_BYTES, read_bytes, write_atomically

AOSP_ARCHIVE = "models.tar"
RECEIPT = ".nnapi-harness"
"""Lists what was written, after the manifest's digest, so that the next write knows what it may replace."""


class Destination:
    def __init__(self, out: Path, layout: Layout, stack: ExitStack) -> None:
        self.out, self.layout = out, layout
        self.suffix = out.suffix.lower() if out.suffix.lower() in (".zip", ".tar") and not out.is_dir() else ""
        self.beside = out.with_name(layout.manifest) if out.name == AOSP_ARCHIVE and layout is Layout.AOSP else None
        self.earlier = self._replaceable()
        self.names: list[str] = []
        self.target = out.resolve()
        home = self.target if out.is_dir() else self.target.parent
        home.mkdir(parents=True, exist_ok=True)
        self.draft = home / f".{uuid.uuid4().hex}.tmp"
        stack.callback(_remove, self.draft)
        self._open = stack.enter_context(ExitStack())
        self._write = {".zip": _zip_writer, ".tar": _tar_writer, "": _folder_writer}[self.suffix](
            self.draft, self._open
        )

    def add(self, name: str, data: bytes) -> None:
        self.names.append(name)
        with _writing(self.out):
            self._write(name, data)

    def commit(self, manifest: bytes) -> None:
        self.add(self.layout.manifest, manifest)
        self.add(RECEIPT, "\n".join([_digest(manifest), *self.names]).encode())
        with _writing(self.out):
            self._open.close()
            if self.target.is_dir():
                self._merge()
            else:
                self.draft.replace(self.target)
            if self.beside:
                write_atomically(self.beside, manifest)

    def _replaceable(self) -> set[str]:
        """The files of an earlier write. Raises InputError where others are in the way."""
        out = self.out
        if out.name.lower().endswith((".gz", ".tgz", ".bz2", ".xz", ".zst")) and not out.is_dir():
            raise InputError(f"{out}: compressed tars are not written. Name a folder, a .zip or a .tar.")
        digest, names = _receipt(out) if out.is_dir() or (self.suffix and out.is_file()) else ("", set())
        if out.exists() and not out.is_dir() and not (names and names.issuperset(open_archive(out))):
            raise _in_the_way(out)
        manifests = [out / layout.manifest for layout in Layout] if out.is_dir() else [self.beside]
        for path in manifests:
            if path and path.exists() and _digest(read_bytes(path, MAX_TEXT_BYTES)) != digest:
                raise _in_the_way(path)
        return names

    def _merge(self) -> None:
        folder = Folder(self.target)
        for name in self.names:
            if name in folder and name not in self.earlier:
                raise _in_the_way(self.out / name)
        for parent in {(self.target / name).parent for name in self.names}:
            parent.mkdir(parents=True, exist_ok=True)
        # Whatever interrupts the moves, the receipt covers every file, and the manifest names none that is missing.
        receipt = (self.draft / RECEIPT).read_text("utf-8").split("\n")
        for layout in Layout:
            (self.target / layout.manifest).unlink(missing_ok=True)
        write_atomically(self.target / RECEIPT, "\n".join([*receipt, *self.earlier]))
        for name in self.earlier.difference(self.names):
            if folder.holds(name):
                (self.target / name).unlink()
        for name in self.names:
            (self.draft / name).replace(self.target / name)
        for parent in sorted({p for name in self.earlier for p in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.target / parent).rmdir()


@contextmanager
def open_destination(out: Path, layout: Layout) -> Iterator[Destination]:
    """Leaves `out` as it was unless `commit` is called."""
    with ExitStack() as stack:
        with _writing(out):
            destination = Destination(out, layout, stack)
        yield destination


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except (NotADirectoryError, FileExistsError, PermissionError, FileNotFoundError) as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Choose another place.") from None
    except OSError as error:
        raise LabError(f"{out}: cannot be written ({error.strerror}). Make room, or choose another place.") from None


def _receipt(out: Path) -> tuple[str, set[str]]:
    try:
        archive: Archive = open_archive(out)
        digest, *names = archive.read(RECEIPT, 4 * MAX_TEXT_BYTES).decode(errors="replace").split("\n")
    except InputError:
        return "", set()
    return digest, {RECEIPT, *(name for name in names if name == member_name(name))}


def _digest(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path}: it exists, and nnapi-harness did not write it or it has changed since. "
        "Remove it, or choose another place."
    )


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)


def _close(file: zipfile.ZipFile | tarfile.TarFile, stack: ExitStack) -> None:
    """On a full disk closing fails too, which must not hide the first error."""

    def close(failure: object, *_: object) -> None:
        with suppress(OSError) if failure else ExitStack():
            file.close()

    stack.push(close)


def _zip_writer(path: Path, stack: ExitStack) -> Callable[[str, bytes], None]:
    file = zipfile.ZipFile(path, "w")
    _close(file, stack)

    def write(name: str, data: bytes) -> None:
        info = zipfile.ZipInfo(name)
        info.external_attr = 0o100644 << 16
        # A large member that packed very well would read as an archive bomb.
        file.writestr(info, data, zipfile.ZIP_DEFLATED if len(data) <= ANY_RATIO_BYTES else zipfile.ZIP_STORED, 1)

    return write


def _tar_writer(path: Path, stack: ExitStack) -> Callable[[str, bytes], None]:
    file = tarfile.TarFile(path, "w", format=tarfile.GNU_FORMAT, copybufsize=1 << 20)
    _close(file, stack)

    def write(name: str, data: bytes) -> None:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        file.addfile(info, io.BytesIO(data))

    return write


def _folder_writer(path: Path, _stack: ExitStack) -> Callable[[str, bytes], None]:
    made: set[str] = set()

    def write(name: str, data: bytes) -> None:
        if (parent := name.rpartition("/")[0]) not in made:
            (path / parent).mkdir(parents=True, exist_ok=True)
            made.add(parent)
        (path / name).write_bytes(data)

    return write
