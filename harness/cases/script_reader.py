"""Turns a zip test's script, in either layout, into invocations."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from harness.cases.case import Expected, Invocation
from harness.cases.ports import DEFAULT_SIGNATURE, MAX_INPUT_ELEMENTS, Ports, count_elements, invoked_graph, ports
from harness.cases.textproto import Message
from harness.cases.values import parse_shape, parse_values
from harness.errors import InputError
from harness.graph.model import Array, DType, Model, Quantization, Tensor

MAX_INVOCATIONS = 10_000
MAX_EXAMPLES_LINES = 1_000_000
_FIELDS = {
    "the script": {"load_model", "signature", "init_state", "reshape", "invoke"},
    "reshape": {"input"},
    "invoke": {"id", "input", "output", "output_shape"},
    **{tensor: {"key", "value"} for tensor in ("input", "output", "output_shape")},
}


def implied_signature(model: Model) -> str | None:
    """What a script that names no signature runs: upstream's default, which is nearly always the main graph."""
    return next((s.key for s in model.signatures if s.key == DEFAULT_SIGNATURE and s.graph), None)


def real_scale(output: Tensor) -> Quantization | None:
    """Set where a script holds an output's real values. It holds the stored ones of uint8, and of inputs."""
    quantization = output.quantization
    if output.dtype.numpy.kind != "i" or not quantization or len(quantization.scales) > 1:
        return None
    scale = float(np.float32(quantization.scales[0]))  # As the model's file holds it.
    return Quantization((scale,), quantization.zero_points) if 0 < scale < math.inf else None


def read_script(script: Message, model: Model, subject: object) -> tuple[str | None, list[Invocation]]:
    """The signature to run, and the invocations."""
    with _located(subject):
        _check_fields(script, "the script")
        signature = script.value("signature", implied_signature(model) or "") or None
        if signature and all(s.key != signature for s in model.signatures):
            raise ValueError(f"the model has no signature {signature!r}")
    reader = _ScriptReader(model, signature)
    for name, value in script.fields:
        place = f"{subject}:{value.line}" if isinstance(value, Message) else subject
        with _located(place):
            match name, value:
                case "init_state", str() as text:
                    reader.init_state(text)
                case "reshape", Message() as message:
                    reader.reshape(message)
                case "invoke", Message() as message:
                    reader.invoke(message, place)
                case ("reshape" | "invoke", _) | (_, Message()):
                    raise ValueError(f"'{name}' has the wrong form: only reshape and invoke take braces")
    if not reader.invocations:
        raise InputError(f"{subject}: it has no 'invoke'. Add one, or give the model itself as the INPUT.")
    return signature, reader.invocations


def examples_as_script(text: str, subject: object) -> Message:
    """The `reshape` and `invoke` messages that say what a `.inputs` file says."""
    # Counted before it is split, since a small archive can hold many millions of lines.
    if max(text.count("\n"), text.count("\r")) > MAX_EXAMPLES_LINES:
        raise InputError(f"{subject}: more than the limit of {MAX_EXAMPLES_LINES:,} lines. Split the file.")
    script, reshape, invoke = Message(), Message(), Message()
    side = name = shape = count = ""
    for line, row in enumerate(re.split(r"\r\n?|\n", text), 1):
        kind, _, rest = (part.strip() for part in row.partition(","))
        if kind == "test_cases":
            count = rest
        elif kind == "inputs":
            side, reshape, invoke = "input", Message([], line), Message([], line)
            script.fields += [("reshape", reshape), ("invoke", invoke)]
        elif kind == "outputs":
            side = "output"
        elif kind == "name":
            name = rest
        elif kind == "shape":
            shape = rest
        elif kind == "values" and side:
            sized, field = (reshape, "input") if side == "input" else (invoke, "output_shape")
            sized.fields.append((field, Message([("key", name), ("value", shape)]) if name else shape))
            invoke.fields.append((side, Message([("key", name), ("value", rest)]) if name else rest))
            name = shape = ""
        elif kind not in ("dtype", ""):
            raise InputError(f"{subject}:{line}: a row cannot start with {kind[:40]!r} here. Generate the test again.")
    if count != str(found := len(script.children("invoke"))):
        raise InputError(f"{subject}: it holds {found} test cases, not {count[:20]!r}. Check that the file is whole.")
    return script


@contextmanager
def _located(subject: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{subject}: {error}. Correct the test, or generate it again.") from None


def _check_fields(message: Message, kind: str) -> None:
    """A misspelt `output` would otherwise drop a check without a word."""
    for name, _ in message.fields:
        if name not in _FIELDS[kind]:
            raise ValueError(f"{kind} has no field {name[:40]!r}, only {', '.join(sorted(_FIELDS[kind]))}")


def _by_position(message: Message, field: str, known: Ports) -> dict[int, str]:
    """The values of a repeated field, whether they come in order or by key."""
    found = dict(enumerate(message.values(field)))
    count = len(known.tensors)
    if len(found) > count or (field == "input" and 0 < len(found) < count):
        raise ValueError(f"'{field}' comes {len(found)} times, but the model has {count}")
    for entry in message.children(field):
        _check_fields(entry, field)
        key = entry.value("key")
        if (index := known.positions.get(key)) is None:
            raise ValueError(f"{field} {key[:80]!r} is not among the model's: {known}")
        if index in found and found[index] != entry.value("value"):
            raise ValueError(f"{field} {key!r} comes twice")
        found[index] = entry.value("value")
    return found


class _ScriptReader:
    def __init__(self, model: Model, signature: str | None) -> None:
        self.inputs, self.outputs = ports(model, signature)
        self.tensors = invoked_graph(model, signature).order
        self.shapes = [tensor.shape for tensor in self.inputs.tensors]
        self.held: dict[int, Array] = {}
        """An input that an invocation omits keeps its values, which start as zeros."""
        self.invocations: list[Invocation] = []
        self.elements = 0

    def init_state(self, text: str) -> None:
        for word in filter(None, map(str.strip, text.split(",", len(self.tensors)))):
            if word.isdecimal() and int(word) < len(self.tensors):
                tensor = self.tensors[int(word)]
            elif word in self.inputs.positions:
                tensor = self.inputs.tensors[self.inputs.positions[word]]
            else:
                raise ValueError(f"init_state names {word[:80]!r}, which is no tensor of the model")
            if tensor in self.inputs.tensors:
                self.held.pop(self.inputs.tensors.index(tensor), None)
            elif self.invocations:
                raise ValueError("init_state comes after an invoke, but state can be zeroed only at the start")

    def reshape(self, message: Message) -> None:
        _check_fields(message, "reshape")
        for index, text in _by_position(message, "input", self.inputs).items():
            if (shape := parse_shape(text)) != self.shapes[index]:
                self.shapes[index] = shape
                self.held.pop(index, None)

    def invoke(self, message: Message, place: object) -> None:
        _check_fields(message, "invoke")
        self.elements += count_elements(self.shapes)
        if self.elements > MAX_INPUT_ELEMENTS or len(self.invocations) == MAX_INVOCATIONS:
            raise ValueError(f"past the limit of {MAX_INPUT_ELEMENTS:,} input elements or {MAX_INVOCATIONS:,} invokes")
        given = _by_position(message, "input", self.inputs)
        for index, name in enumerate(self.inputs.names):
            if index in given or index not in self.held:
                with _located(f"{place}: input {name!r}"):
                    self.held[index] = self.input(index, given.get(index))
        values, shapes = (_by_position(message, field, self.outputs) for field in ("output", "output_shape"))
        expected = {}
        for index in sorted({*values, *shapes}):
            with _located(f"{place}: output {self.outputs.names[index]!r}"):
                expected[index] = Expected(
                    _expected_values(values[index], self.outputs.tensors[index]) if index in values else None,
                    parse_shape(shapes[index]) if index in shapes else None,
                )
        self.invocations.append(Invocation([self.held[index] for index in range(len(self.shapes))], expected))

    def input(self, index: int, text: str | None) -> Array:
        dtype, shape = self.inputs.tensors[index].dtype, self.shapes[index]
        values = parse_values(text or "", dtype)
        if text is None:
            return np.full(shape, b"", object) if dtype is DType.STRING else np.zeros(shape, values.dtype)
        if values.size != math.prod(shape):
            raise ValueError(f"it has {values.size} values, but its shape {list(shape)} holds {math.prod(shape)}")
        return values.reshape(shape)


def _expected_values(text: str, output: Tensor) -> Array:
    if scale := real_scale(output):
        real = parse_values(text, DType.FLOAT64)
        with np.errstate(all="ignore"):
            stored = scale.quantize(real, output.dtype)
        return stored if np.array_equal(scale.dequantize(stored), real) else real
    try:
        return parse_values(text, output.dtype)
    except ValueError:
        # The author's type can differ from the model's. Whether the values agree is for the judge to say.
        if output.dtype.numpy.kind not in "iub":
            raise
        real = parse_values(text, DType.FLOAT64)
        if output.quantization and not np.isfinite(real).all():
            raise
        return np.rint(real).clip(-(2**62), 2**62).astype(np.int64) if output.quantization else real
