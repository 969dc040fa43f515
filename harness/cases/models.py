"""People's own models as cases: on the inputs in `NAME.npz`, or else on seeded ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from harness.cases import output
from harness.cases.case import Case, Invocation, Recipe
from harness.cases.custom_operators import leave_out_custom_operators
from harness.cases.kind import CaseKind, as_label
from harness.cases.npz import Samples, array_names, fits, misfit
from harness.cases.ports import MAX_INPUT_ELEMENTS, Ports, count_elements, ports
from harness.cases.seeded import INVOCATIONS, seeded_invocations
from harness.errors import InputError
from harness.files import read_bytes
from harness.graph.model import DType, Model, Shape
from harness.graph.tflite_reader import MAX_MODEL_BYTES, read_tflite
from harness.graph.tflite_writer import write_tflite

_SHOWN_INPUTS = 20


class ModelFiles:
    """Makes the recipes of the models in a selection, and notes which of the shapes they use."""

    def __init__(self, seed: int, shapes: Mapping[str, Shape]) -> None:
        self.seed, self.shapes = seed, dict(shapes)
        self._unused = list(shapes)
        self._some_inputs: list[str] = []

    def recipes(
        self, file: Path, name: str, origin: Path, *, source: Path | None = None, alone: bool = False
    ) -> list[Recipe]:
        """One for each signature. `source` is what `file` was converted from; `alone`, that it is the whole INPUT."""
        source = (source or file).absolute()
        npz = source.with_name(f"{source.name if source.is_dir() else source.stem}.npz")
        load = _ModelCase(file.absolute(), npz, self.seed, self.shapes).load
        label, digest = as_label(name), partial(_model_digest, source, npz)
        try:
            model = read_tflite(read_bytes(file, MAX_MODEL_BYTES), file)
        except InputError:
            if alone:
                raise
            return [Recipe.stored(label, partial(load, label, None), origin, CaseKind.MODEL, digest)]
        found = []
        for signature in _signatures(model):
            inputs, _ = ports(model, signature)
            full = f"{label}@{as_label(signature)}" if signature and len(model.signatures) > 1 else label
            self._unused = [shaped for shaped in self._unused if shaped not in inputs.positions]
            self._some_inputs = list(dict.fromkeys([*self._some_inputs, *inputs.names]))[:_SHOWN_INPUTS]
            _input_shapes(inputs, self.shapes, full)
            if alone and npz.exists() and (samples := _given_inputs(npz, model, inputs, self.shapes)):
                next(iter(samples))
            found.append(Recipe.stored(full, partial(load, full, signature), origin, CaseKind.MODEL, digest))
        return found

    def check_shapes_were_used(self) -> None:
        if not self._unused:
            return
        subject = f"--shape {self._unused[0]}"
        if self._some_inputs:
            names = ", ".join(map(repr, self._some_inputs))
            raise InputError(f"{subject}: no model has an input of this name. Use one of: {names}.")
        raise InputError(
            f"{subject}: no INPUT is a model with inputs, and other cases have fixed shapes. "
            "Give the model, or drop the option."
        )


@dataclass(frozen=True, slots=True)
class _ModelCase:
    file: Path
    npz: Path
    seed: int
    shapes: dict[str, Shape]

    def load(self, label: str, signature: str | None) -> Case:
        case = Case(label, read_bytes(self.file, MAX_MODEL_BYTES), [], signature)
        case.check()
        inputs, _ = ports(case.model, signature)
        for name, tensor in zip(inputs.names, inputs.tensors, strict=True):
            if tensor.dtype.numpy.hasobject and tensor.dtype is not DType.STRING:
                raise InputError(f"{label}: input {name!r} is {tensor.dtype}, which cannot be fed. Use another type.")
        samples = _given_inputs(self.npz, case.model, inputs, self.shapes) if self.npz.exists() else None
        shapes = [column.shape for column in samples.columns] if samples else _input_shapes(inputs, self.shapes, label)
        model, graph = case.model, case.graph
        if left_out := leave_out_custom_operators(model, graph, label):
            case = Case(label, write_tflite(model), [], signature, left_out=left_out)
            shapes += [tensor.shape for tensor in graph.inputs[len(shapes) :]]
        if not samples or left_out:
            if INVOCATIONS * count_elements(shapes) > MAX_INPUT_ELEMENTS:
                limit = MAX_INPUT_ELEMENTS // INVOCATIONS
                raise InputError(
                    f"{label}: its inputs have more than the limit of {limit:,} elements. Use smaller shapes."
                )
            case.invocations, case.seeded = seeded_invocations(model, graph, shapes, self.seed), not samples
        if samples:
            seeded = case.invocations[0].inputs[len(samples.columns) :] if left_out else []
            case.invocations = [Invocation([*given, *seeded]) for given in islice(samples, INVOCATIONS)]
            case.samples = samples if len(samples) > INVOCATIONS else None
        return case


def _model_digest(source: Path, npz: Path) -> str:
    """A converted model is known by its source, since the converter's output can differ from run to run."""
    hashes = []
    for path in [*(sorted(source.rglob("*")) if source.is_dir() else [source]), npz]:
        try:
            if path.is_file():
                hashes.append(output.file_digest(path))
        except OSError:
            hashes.append("unreadable")
    return output.digest("".join(hashes).encode())


def _signatures(model: Model) -> list[str | None]:
    """None, for the main graph, where there is nothing else to choose."""
    if len(model.signatures) <= 1 and not any(signature.graph for signature in model.signatures):
        return [None]
    return list(dict.fromkeys(signature.key for signature in model.signatures))


def _input_shapes(inputs: Ports, chosen: Mapping[str, Shape], label: str) -> list[Shape]:
    shapes = [tensor.shape for tensor in inputs.tensors]
    for name, shape in chosen.items():
        if (index := inputs.positions.get(name)) is not None:
            if not fits(shape, inputs.tensors[index]):
                raise InputError(f"{label}: --shape gives {name!r} {misfit(shape, inputs.tensors[index])}. Correct it.")
            shapes[index] = tuple(shape)
    return shapes


def _given_inputs(npz: Path, model: Model, inputs: Ports, chosen: Mapping[str, Shape]) -> Samples | None:
    """None where the file is all for the model's other signatures."""
    present = array_names(npz)
    known = {name for signature in _signatures(model) for name in ports(model, signature)[0].positions}
    if extra := [name for name in present if name not in known]:
        raise InputError(f"{npz}: {extra[0][:80]!r} is not an input of the model. Name the arrays: {inputs}.")
    own = [name for name in present if name in inputs.positions]
    if present and not own:
        return None
    names: dict[int, str] = {}
    for name in own:
        if (index := inputs.positions[name]) in names:
            raise InputError(f"{npz}: it holds input {inputs.names[index]!r} under two names. Remove {name!r}.")
        names[index] = name
    for index, name in enumerate(inputs.names):
        if index not in names:
            raise InputError(f"{npz}: input {name!r} is missing. Add it, or remove the file to get seeded inputs.")
    samples = Samples.open(npz, [names[index] for index in sorted(names)], inputs.tensors)
    for name, shape in chosen.items():
        if name in inputs.positions and (held := samples.columns[inputs.positions[name]].shape) != tuple(shape):
            raise InputError(f"{npz}: {name!r} has the shape {list(held)}, not that of --shape. Drop one of the two.")
    return samples
