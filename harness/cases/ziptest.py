"""Zip tests: a model `P.bin`, a script `P_tests.txt` and perhaps `P.inputs`, listed in a manifest."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.cases import output, textproto
from harness.cases.archives import Files, member_name
from harness.cases.case import Case
from harness.cases.destination import open_destination
from harness.cases.layout import Layout
from harness.cases.manifest import DISABLED, format_line
from harness.cases.script_reader import examples_as_script, read_script
from harness.cases.script_writer import script_parts
from harness.errors import InputError
from harness.files import decode_text, safe_name
from harness.graph.tflite_reader import MAX_MODEL_BYTES

MODEL, SCRIPT, EXAMPLES = ".bin", "_tests.txt", ".inputs"
MAX_SCRIPT_BYTES = 1 << 30
MAX_NAME = 245
"""With the longest ending, this fills the 255 bytes that a file name may have."""

_LOAD_MODEL = re.compile(rb"""load_model\s*:\s*(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\S+)""")
_MAX_LOAD_MODELS = 100
"""A valid script has one, and perhaps some in comments."""
_PLAIN_PART = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[\w(\[][\w.,=+@%'()\[\]-]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class ZipTest:
    """A case as the bytes of its files. Making these is the slow part of writing, and suits a worker process."""

    label: str
    flatbuffer: bytes
    script: bytes


def load_zip_test(files: Files, stem: str, label: str) -> Case:
    only_examples = stem + SCRIPT not in files and stem + EXAMPLES in files
    subject = files.path / (stem + SCRIPT)
    script = textproto.Message() if only_examples else textproto.parse(_text(files, stem + SCRIPT), subject)
    case = Case(label, files.read(_model_name(script, stem, subject), MAX_MODEL_BYTES), [])
    if not script.children("invoke") and stem + EXAMPLES in files:
        subject = files.path / (stem + EXAMPLES)
        script.fields += examples_as_script(_text(files, stem + EXAMPLES), subject).fields
    case.signature, case.invocations = read_script(script, case.model, subject)
    case.check()
    return case


def loaded_models(files: Files, stem: str) -> list[str]:
    """The models that a script names, found without parsing all of it. A script that cannot be read names none."""
    with suppress(InputError):
        return _loaded_models(files.read(stem + SCRIPT, MAX_SCRIPT_BYTES), stem)
    return []


def zip_test_digest(files: Files, stem: str) -> str:
    """A hash of the test's script, its `.inputs` file and its model."""

    def content(name: str) -> bytes:
        try:
            return files.read(name, MAX_MODEL_BYTES) if name in files else b""
        except InputError:
            return b"unreadable"

    script = content(stem + SCRIPT)
    others = [stem + EXAMPLES, *(_loaded_models(script, stem) or [stem + MODEL])]
    hashes = [output.digest(script), *(output.digest(content(name)) for name in others)]
    return output.digest("".join(hashes).encode())


def write_zip_tests(cases: Iterable[Case], out: Path, layout: Layout | str = Layout.AOSP) -> int:
    """Writes the cases and their manifest to a folder, a `.zip` or a `.tar`, and returns how many there were.

    `out` changes only once all is written, and not at all if there are no cases. Nothing is replaced but what an
    earlier call wrote.
    """
    return write_encoded((encode(case, Layout(layout)) for case in cases), out, Layout(layout))


def encode(case: Case, layout: Layout) -> ZipTest:
    if not case.label.isprintable() or not re.fullmatch(r"[^\s#]\S*", case.label):
        raise InputError(f"{case.label!r}: a manifest cannot hold this label. Use one without spaces or a leading #.")
    test = ZipTest(case.label, case.flatbuffer, b"".join(script_parts(case, layout)))
    if len(test.script) > MAX_SCRIPT_BYTES - 1024:
        raise InputError(f"{case.label}: its script would pass the limit of 1 GiB. Use smaller inputs.")
    return test


def write_encoded(tests: Iterable[ZipTest], out: Path, layout: Layout) -> int:
    """`write_zip_tests`, for cases that are encoded already."""
    stems: dict[str, str] = {}
    taken: set[str] = set()
    with open_destination(out) as destination:
        for test in tests:
            stem = _stem(test.label, taken)
            if test.label in stems or stem.casefold() in taken:
                raise InputError(f"{test.label}: two cases have this label. Write them to different places.")
            stems[test.label] = stem
            taken.add(stem.casefold())
            load_model = f"load_model: {textproto.quote(posixpath.basename(stem) + MODEL)}\n"
            destination.add(layout.prefix + stem + MODEL, test.flatbuffer)
            destination.add(layout.prefix + stem + SCRIPT, load_model.encode() + test.script)
        if stems:
            manifest = "".join(format_line(stem, label) for label, stem in stems.items())
            destination.add(layout.manifest, manifest.encode())
            destination.commit()
    return len(stems)


def _text(files: Files, name: str) -> str:
    return decode_text(files.read(name, MAX_SCRIPT_BYTES), files.path / name)


def _loaded_models(script: bytes, stem: str) -> list[str]:
    names = []
    for field in islice(_LOAD_MODEL.finditer(script), _MAX_LOAD_MODELS):
        with suppress(InputError):
            names.append(_model_name(textproto.parse(decode_text(field[0], stem), stem), stem, stem))
    return list(dict.fromkeys(names))


def _model_name(script: textproto.Message, stem: str, subject: object) -> str:
    named = script.values("load_model")
    if not named:
        return stem + MODEL
    if len(named) > 1:
        raise InputError(f"{subject}: it has {len(named)} load_model lines. Give each model a script of its own.")
    name = member_name(named[0])
    if name is None or re.match(r"[/\\]|[A-Za-z]:", named[0]):
        raise InputError(f"{subject}: load_model {named[0][:200]!r} leaves the script's folder. Put the model there.")
    return posixpath.join(posixpath.dirname(stem), name)


def _stem(label: str, taken: set[str]) -> str:
    """The label itself where every file system takes it as a path, and tells it from the others."""
    *folders, name = label.split("/")
    plain = all(len(part) <= MAX_NAME and _PLAIN_PART.fullmatch(part) for part in (*folders, name))
    clashes = label.casefold() in taken or any(f.lower().endswith((MODEL, ".txt", ".")) for f in folders)
    if plain and not clashes and len(label) <= 2 * MAX_NAME and not label.startswith(DISABLED):
        return label
    # The hash in a name that is not plain keeps it the same whatever else is written.
    return "renamed/" + safe_name(f"{label} ").lstrip("-")
