"""The folder, zip or tar that zip tests are written to."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harness.cases import output
from harness.cases.archives import open_archive
from harness.cases.layout import MANIFESTS, Layout, manifest_beside
from harness.cases.members import ANY_RATIO_BYTES
from harness.errors import InputError
from harness.files import write_atomically
from harness.graph.tflite_reader import MAX_MODEL_BYTES

RECEIPT = ".nnapi-harness"


class OutputArchive:
    """Gathers files in a draft zip or tar. It replaces an earlier archive only if that matches its own receipt."""

    def __init__(self, out: Path, draft: Path) -> None:
        self._out, self._draft, self._beside = out, draft, manifest_beside(out)
        earlier = _own_receipt(out) if out.exists() else set()
        if self._beside and self._beside.exists():
            copied = self._beside.is_file() and (self._beside.name, output.file_digest(self._beside)) in earlier
            if not copied:
                raise output.in_the_way(self._beside)
        self._written: output.Receipt = set()
        self._aosp_manifest = b""
        self._file: zipfile.ZipFile | tarfile.TarFile
        if out.suffix.lower() == ".zip":
            self._file = zipfile.ZipFile(draft, "w")
        else:
            self._file = tarfile.TarFile(draft, "w", format=tarfile.GNU_FORMAT)

    def add(self, name: str, data: bytes) -> None:
        self._written.add((name, output.digest(data)))
        if name == Layout.AOSP.manifest:
            self._aosp_manifest = data
        if isinstance(self._file, zipfile.ZipFile):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            # A large member that packed very well would read as an archive bomb.
            method = zipfile.ZIP_DEFLATED if len(data) <= ANY_RATIO_BYTES else zipfile.ZIP_STORED
            self._file.writestr(entry, data, method, compresslevel=1)
        else:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            self._file.addfile(header, io.BytesIO(data))

    def commit(self) -> None:
        self.add(RECEIPT, output.format_receipt(self._written))
        self._file.close()
        self._draft.replace(self._out.resolve())
        if self._beside and self._aosp_manifest:
            write_atomically(self._beside, self._aosp_manifest)
        elif self._beside:
            self._beside.unlink(missing_ok=True)  # It would be read in place of the archive's own.

    def close(self) -> None:
        with suppress(OSError, ValueError):  # On a full disk closing fails too, which must not hide the first error.
            self._file.close()


@contextmanager
def open_destination(out: Path) -> Iterator[output.OutputFolder | OutputArchive]:
    """Leaves `out` as it was unless `commit` is called."""
    ending = "" if out.is_dir() else out.suffix.lower()
    if ending in (".gz", ".tgz", ".bz2", ".xz", ".zst"):
        raise InputError(f"{out}: compressed tars are not written. Name a folder, a .zip or a .tar.")
    with output.drafting(out) as draft:
        if ending in (".zip", ".tar"):
            with closing(OutputArchive(out, draft)) as archive:
                yield archive
        else:
            yield output.OutputFolder(out, draft, RECEIPT, MANIFESTS)


def _own_receipt(out: Path) -> output.Receipt:
    """The archive's receipt, which must cover all that it holds."""
    if out.is_file():
        with suppress(InputError):
            archive = open_archive(out)
            receipt = output.parse_receipt(archive.read(RECEIPT, output.MAX_RECEIPT_BYTES), MANIFESTS)

            def is_unchanged(name: str) -> bool:
                if name == RECEIPT or (name, output.NO_DIGEST) in receipt:
                    return True
                return (name, output.digest(archive.read(name, MAX_MODEL_BYTES))) in receipt

            if all(map(is_unchanged, archive)):
                return receipt
    raise output.in_the_way(out)
