"""Writes cases as zip tests, with expected values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path

from harness.arguments import checked
from harness.cases.case import Case, Expected, Invocation, Recipe
from harness.cases.layout import Layout
from harness.cases.ports import DEFAULT_SIGNATURE, ports
from harness.cases.ziptest import ZipTest, encode, write_encoded
from harness.errors import InputError
from harness.generate.tensorflow_models import require_tensorflow
from harness.graph.model import Array, Signature
from harness.workers.pool import Failure, Workers


class Via(StrEnum):
    """How a written test gets its model and its expected values."""

    DIRECT = "direct"
    """The case's own model, with LiteRT's outputs."""
    TENSORFLOW = "tensorflow"
    """TensorFlow operations through the converter, with TensorFlow's outputs."""


@dataclass(frozen=True, slots=True)
class Written:
    """What `generate` wrote."""

    out: str
    format: Layout
    via: Via
    cases: int
    left_out: dict[str, str]
    """Why, by label: these could not be built, or have no expected values."""


def for_tensorflow(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Those that TensorFlow can build: the labels with the parameters of AOSP's families."""
    if found := [recipe for recipe in recipes if _has_aosp_label(recipe)]:
        return found
    raise InputError("--via tensorflow: none of these cases has an AOSP label. Give some, or drop the option.")


def write_tests(
    recipes: Sequence[Recipe],
    out: Path | str,
    layout: Layout | str = Layout.AOSP,
    via: Via | str = Via.DIRECT,
    advance: Callable[[], object] = lambda: None,
) -> Written:
    """A zip test keeps the expected values that it came with. `advance` is called once for each recipe."""
    layout, via = checked(layout, Layout, "layout"), checked(via, Via, "via")
    if not all(isinstance(recipe, Recipe) for recipe in recipes):
        raise InputError("recipes: each must be a Recipe. Pass what api.select(Selection(inputs=[...])) returns.")
    if via is Via.TENSORFLOW:
        require_tensorflow("--via tensorflow")
    left_out: dict[str, str] = {}

    def tests(workers: Workers) -> Iterator[ZipTest]:
        for recipe, test in zip(recipes, workers.map(partial(_zip_test, layout, via), recipes), strict=True):
            if isinstance(test, Failure):
                left_out[recipe.label] = test.message.removeprefix(f"{recipe.label}: ")
            else:
                yield test
            advance()

    with Workers() as workers:
        count = write_encoded(tests(workers), Path(out), layout)
    return Written(str(out), layout, via, count, left_out)


def _has_aosp_label(recipe: Recipe) -> bool:
    from harness.generate.suite import is_aosp

    try:
        return is_aosp(recipe.label)
    except InputError:  # The label of a model or of someone's own zip test.
        return False


def _zip_test(layout: Layout, via: Via, recipe: Recipe) -> ZipTest:
    """Runs in a worker, which alone imports LiteRT or TensorFlow."""
    if via is Via.TENSORFLOW:
        from harness.generate.tensorflow_cases import through_converter

        case = _expecting(*through_converter(recipe.label))
    else:
        from harness.judge import reference

        case = recipe.load()
        if not any(invocation.expected for invocation in case.invocations):
            case = _expecting(case, reference.outputs(case))
    return encode(_signed(case) if layout is Layout.CURRENT else case, layout)


def _expecting(case: Case, outputs: list[list[Array]]) -> Case:
    case.invocations = [
        Invocation(invocation.inputs, {n: Expected(array.ravel(), array.shape) for n, array in enumerate(arrays)})
        for invocation, arrays in zip(case.invocations, outputs, strict=True)
    ]
    return case


def _signed(case: Case) -> Case:
    """LiteRT's own runner takes only models that have the default signature."""
    model = case.model
    if model.signatures or len(set(model.main.outputs)) < len(model.main.outputs):
        return case
    inputs, outputs = (dict(zip(side.names, side.tensors, strict=True)) for side in ports(model, None))
    signed = replace(model, signatures=[Signature(DEFAULT_SIGNATURE, 0, inputs, outputs)])
    return Case.of(case.label, signed, case.invocations)
