"""A graph under construction, with an estimate of each tensor's values.

The estimates set the quantization, as calibration does, and turn down a node whose values would saturate or die out.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness.generate import layers
from harness.generate.builder import INVOCATIONS, Builder, Span
from harness.generate.random_graphs.estimates import on_grid
from harness.generate.shapes import Window
from harness.graph.model import Array, Tensor

CHANNELS = (2, 3, 4, 5, 8, 8, 12, 16, 17)
MIN_SIZE = 6
MIN_PEAK, MAX_PEAK = 0.25, 64
_MARGIN = 1.1
"""Room in a quantized range for what the estimates miss."""
_VISIBLE_CHANGE = 1 / 50
"""Of a tensor's range: five steps of 8 bits."""


@dataclass(frozen=True)
class Sizes:
    """The sizes that steps draw from, and the limits on them. The defaults are version 1's."""

    most_elements: int = 3000
    most_terms: int = 600
    filters: tuple[int, ...] = CHANNELS
    windows: tuple[Window, ...] = ((1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (2, 2), (1, 3), (3, 1), (5, 5), (2, 3))
    strides: tuple[Window, ...] = ((1, 1),) * 5 + ((2, 2), (2, 2), (1, 2), (2, 1))
    dilation: Window = (2, 2)


class StepRejected(Exception):
    """Raised when a drawn step does not suit its input. The step is undone, and another is drawn."""


def need(condition: object) -> None:
    """Rejects the current step unless the condition holds."""
    if not condition:
        raise StepRejected


class PartialGraph:
    """A random graph while steps are added to it. It estimates values, and undoes a step that is rejected."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.draws = g.draws
        self.most_nodes = 0
        self.sizes = Sizes()
        self._estimates: dict[Tensor, Array] = {}

    def chance(self, probability: float) -> bool:
        return self.draws.uniform() < probability

    def between(self, low: int, high: int) -> int:
        need(low <= high)
        return low + self.draws.below(high - low + 1)

    def computed(self) -> list[Tensor]:
        return [tensor for node in self.g.nodes for tensor in node.outputs]

    def unread(self) -> list[Tensor]:
        read = {tensor for node in self.g.nodes for tensor in node.inputs}
        return [tensor for tensor in self.computed() if tensor not in read]

    def values(self, tensor: Tensor) -> Array:
        """Real values. The first axis is the invocation."""
        if tensor not in self._estimates:
            constant = tensor.values
            stored = self.g.feeds[tensor] if constant is None else constant
            real = on_grid(tensor.quantization.dequantize(stored) if tensor.quantization else stored)
            self._estimates[tensor] = np.broadcast_to(real, (INVOCATIONS, *tensor.shape))
        return self._estimates[tensor]

    def estimate(self, y: Tensor, function: Callable[..., Array], *sources: Tensor, calibrate: bool = False) -> Tensor:
        """Estimates the last node's output `y` as `function` of the sources, followed by its fused activation."""
        need(len(self.g.nodes) <= self.most_nodes and y.size <= self.sizes.most_elements)
        values = np.stack([function(*arrays) for arrays in zip(*map(self.values, sources), strict=True)])
        activation = self.g.nodes[-1].options.get("fused_activation_function", "NONE")
        low, high = _span(values)
        if calibrate:
            y.quantization = layers.activated((low * _MARGIN, high * _MARGIN), activation, y.dtype)["quantization"]
        values = values.clip(*layers.clamped((low, high), activation))
        if y.quantization:
            values = y.quantization.dequantize(y.quantization.quantize(values, y.dtype))
        self._estimates[y] = on_grid(values)
        return self.check(y)

    def check(self, tensor: Tensor) -> Tensor:
        """Makes sure that the tensor is worth building on, and narrows its span to its values."""
        need(tensor.size >= MIN_SIZE and _shows_faults(tensor, self.values(tensor)))
        self.g.spans[tensor] = _span(self.values(tensor))
        return tensor

    def estimate_parts(self, parts: Sequence[Tensor], function: Callable[[int, Array], Array], x: Tensor) -> Tensor:
        """Estimates each output of a node that has several, and picks one to go on with."""
        for index, part in enumerate(parts):
            self.estimate(part, partial(function, index), x)
        return self.draws.choice(parts)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undoes all that the block added if a step in it is rejected."""
        g = self.g
        count, spans, feeds = len(g.nodes), dict(g.spans), dict(g.feeds)
        try:
            yield
        except StepRejected:
            g.nodes, g.spans, g.feeds = g.nodes[:count], spans, feeds


def _span(values: Array) -> Span:
    return float(values.min()), float(values.max())


def _shows_faults(tensor: Tensor, values: Array) -> bool:
    """Of a moderate size, not piled up at a limit, and visibly different for the two inputs."""
    low, high = _span(values)
    width = 255 * tensor.quantization.scales[0] if tensor.quantization else max(high, 0) - min(low, 0)
    changed = np.count_nonzero(np.abs(values[0] - values[1]) > _VISIBLE_CHANGE * width)
    return bool(
        MIN_PEAK <= max(-low, high) <= MAX_PEAK
        and changed >= 0.4 * tensor.size
        and np.count_nonzero(values == high) <= 0.3 * values.size
        and np.count_nonzero(values == low) <= 0.6 * values.size
    )
