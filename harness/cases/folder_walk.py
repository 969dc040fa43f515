"""Lists what a folder holds, before any of it is read, so that a folder past a limit is refused quickly."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness.cases import manifest, members
from harness.cases.layout import MANIFESTS
from harness.cases.ziptest import SCRIPT
from harness.errors import InputError

MAX_DEPTH = 100


def needs_converter(path: Path) -> bool:
    """Whether it is a SavedModel folder or a Keras file."""
    return (path / "saved_model.pb").exists() if path.is_dir() else path.suffix == ".keras"


def walk(root: Path) -> list[str]:
    """The relative names of the files and SavedModel folders that are not hidden. In a folder, files come first.

    Of a folder with a manifest, only the manifest is listed.
    """
    names = list(_FolderWalk(root).folder("", 0))
    if sum(name.endswith((SCRIPT, ".tflite")) for name in names) > manifest.MAX_CASES:
        raise manifest.too_many_cases(root)
    return names


class _FolderWalk:
    def __init__(self, root: Path) -> None:
        self.root, self.count = root, 0
        self.trees = [root.resolve()]
        """The real paths of the root and of the links that were followed."""

    def folder(self, prefix: str, depth: int) -> Iterator[str]:
        if depth > MAX_DEPTH:
            raise InputError(f"{self.root}: nested deeper than the limit of {MAX_DEPTH}. Give a folder in it.")
        here = self.root / prefix
        manifests = [name for name in MANIFESTS if os.path.lexists(here / name) and not (here / name).is_dir()]
        if manifests:
            yield from (prefix + name for name in manifests)
        elif needs_converter(here):
            yield prefix.removesuffix("/")
        else:
            for is_folder, name in sorted(self.entries(here)):
                if not is_folder:
                    yield prefix + name
                elif self.is_new(here / name):
                    yield from self.folder(f"{prefix}{name}/", depth + 1)

    def entries(self, folder: Path) -> Iterator[tuple[bool, str]]:
        with os.scandir(folder) as scan:
            for entry in scan:
                self.count += 1
                if self.count > members.MAX_MEMBERS:
                    raise InputError(
                        f"{self.root}: more than the limit of {members.MAX_MEMBERS:,} files. Give a folder in it."
                    )
                if not entry.name.startswith("."):
                    yield entry.is_dir(), entry.name

    def is_new(self, folder: Path) -> bool:
        """False for a link that leads back up, or to a folder that is listed under another name."""
        if not folder.is_symlink():
            return True
        real = folder.resolve()
        for tree in self.trees:
            is_listed = real.is_relative_to(tree) and "/." not in f"/{real.relative_to(tree).as_posix()}"
            if is_listed or tree.is_relative_to(real):
                return False
        self.trees.append(real)
        return True
