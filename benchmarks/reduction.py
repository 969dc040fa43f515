"""Round trips and time to find a defect in a 600-node model on the virtual device, beside bisection's round trips."""

import math
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.graph.tflite_writer import write_tflite
from harness.options import Backend
from harness.report.reductions import reduce

NODES = 600
CHAIN = ("ABS", "SQRT", "NEG", "EXP")
"""The filler holds none of these. A defect is in the last one to four of them."""
EFFECTS = {"scale": "amount = 1.5", "compile_error": "", "crash": "", "hang": ""}


def haystack(nodes: int, at: int, needle: Sequence[str], reach: int = 1) -> Model:
    """Bounded arithmetic with the needle at a position. With a `reach` over 1, nodes also read earlier results."""
    draws = random.Random(at)
    tensors = [Tensor("secret/input", DType.FLOAT32, (1, 6, 8))]
    graph = Graph([], tensors[:], [])
    for index in range(nodes):
        op, inputs = draws.choice(("SIN", "TANH")), [tensors[-1]]
        if at <= index < at + len(needle):
            op = needle[index - at]
        elif index % 2:
            weights = np.float32([draws.uniform(-1, 1) for _ in range(8)]).tobytes()
            constant = Tensor(f"secret/weights{index}", DType.FLOAT32, (8,), weights)
            op, inputs = "ADD", [*inputs, draws.choice(tensors[-reach:]) if reach > 1 and index % 4 == 1 else constant]
        tensors.append(Tensor(f"secret/layer{index}", DType.FLOAT32, (1, 6, 8)))
        graph.nodes.append(Node(op, [*inputs], [tensors[-1]]))
    # A long bounded chain forgets an early error, so the needle's result is an output too.
    graph.outputs = list(dict.fromkeys([tensors[at + len(needle)], tensors[-1]]))
    return Model([graph])


def main() -> None:
    print(f"Bisection takes at least {math.ceil(math.log2(NODES))} round trips for one node of {NODES}.")
    print("graph     effect         chain  exact  round trips  in all  seconds")
    for shape, reach in (("straight", 1), ("branched", 30)):
        for effect, amount in EFFECTS.items():
            for length in (1, 2, 4):
                at, ops = 100 * length + 17, CHAIN[-length:]
                with tempfile.TemporaryDirectory() as folder:
                    model, profile, out = (Path(folder, name) for name in ("m.tflite", "p.toml", "out"))
                    model.write_bytes(write_tflite(haystack(NODES, at, CHAIN, reach)))
                    profile.write_text(f"[[defect]]\nops = {list(ops)}\neffect = '{effect}'\n{amount}\n")
                    start, timeout = time.perf_counter(), 2 if effect == "hang" else 30
                    found = reduce(model, out=out, device=f"virtual:{profile}", backend=Backend(timeout=timeout))
                exact = found.nodes == tuple(range(at + len(CHAIN) - length, at + len(CHAIN)))
                print(
                    f"{shape:10}{effect:15}{length:5}  {exact!s:5}  {found.round_trips:11}  "
                    f"{found.total_round_trips:6}  {time.perf_counter() - start:7.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
