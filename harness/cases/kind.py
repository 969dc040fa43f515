"""Where a case came from, and which family it is grouped with."""

from enum import StrEnum


class CaseKind(StrEnum):
    """Where a case came from."""

    GENERATED = "generated"
    """Built from its label: a family's case or a random graph."""
    ZIP_TEST = "zip_test"
    """Read from a zip test's files."""
    MODEL = "model"
    """Someone's own model file."""


def family_of(label: str, kind: CaseKind = CaseKind.GENERATED) -> str:
    """The name that groups a case: `conv` for `conv/conv_k=v` and `out/zips/conv_k=v`. A model's is its folder."""
    head, equals, _ = (label, "", "") if kind is CaseKind.MODEL else label.partition("=")
    folder, _, name = head.rpartition("/")
    family = folder.rpartition("/")[2]
    if equals and not name.startswith(family + "_"):
        return name.partition("_")[0]
    return family or name
