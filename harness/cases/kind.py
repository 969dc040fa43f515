"""Where a case came from, and how its label and its family are spelled."""

import re
from enum import StrEnum
from urllib.parse import quote


class CaseKind(StrEnum):
    """Where a case came from."""

    GENERATED = "generated"
    """Built from its label: a family's case or a random graph."""
    ZIP_TEST = "zip_test"
    """Read from a zip test's files."""
    MODEL = "model"
    """Someone's own model file."""


def as_label(name: str) -> str:
    """Percent-encodes what a list's line would take for a separator, a comment or a wildcard."""
    return re.sub(r"[\s#*%]|[^ -~]", lambda m: m[0] if m[0].isalnum() else quote(m[0], errors="surrogatepass"), name)


def family_of(label: str, kind: CaseKind = CaseKind.GENERATED) -> str:
    """The name that groups a case: `conv` for `conv/conv_k=v` and `out/zips/conv_k=v`. A model's is its folder."""
    head = label if kind is CaseKind.MODEL else label.partition("=")[0]
    folder, _, name = head.rpartition("/")
    family = folder.rpartition("/")[2]
    if head != label and not name.startswith(family + "_"):
        return name.partition("_")[0]
    return family or name
