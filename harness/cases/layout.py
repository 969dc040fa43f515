"""Where zip tests and their manifest lie."""

from enum import StrEnum
from pathlib import Path

AOSP_ARCHIVES = ("models.tar", "models.tar.gz", "models.tgz", "models.tar.bz2", "models.tar.xz")


class Layout(StrEnum):
    """One of TensorFlow's two formats of zip tests."""

    AOSP = "aosp"
    """Android's of 2019: tensors in the model's order, cases under `models/`."""
    CURRENT = "current"
    """LiteRT's: tensors by name."""

    @property
    def manifest(self) -> str:
        return "test_manifest.txt" if self is Layout.AOSP else "manifest.txt"

    @property
    def prefix(self) -> str:
        return "models/" if self is Layout.AOSP else ""


MANIFESTS = tuple(layout.manifest for layout in Layout)


def manifest_beside(archive: Path) -> Path | None:
    """AOSP keeps its archive's manifest outside it."""
    if archive.name in AOSP_ARCHIVES and not archive.is_dir():
        return archive.with_name(Layout.AOSP.manifest)
    return None
