"""A virtual device with one defect of each kind, and models that meet them."""

from harness.graph.tflite_writer import write_tflite
from tests.graphs import wire

PROFILE = """
defect = [
    { ops = ["EXP"], effect = "scale", amount = 1.5 },
    { ops = ["ABS", "SQRT", "NEG", "LOGISTIC"], effect = "scale", amount = 1.5 },
    { ops = ["LOGISTIC", "RELU6"], effect = "offset", amount = 3 },
    { ops = ["RELU6", "SIN"], effect = "offset", amount = 3 },
    { ops = ["SIN", "FLOOR"], effect = "crash" },
    { ops = ["ELU"], effect = "compile_error" },
    { ops = ["RELU1"], effect = "hang" },
    { ops = ["RELU", "HARD_SWISH"], effect = "nan", probability = 0.4 },
    { ops = ["MUL"], effect = "offset", amount = 3, accelerators = ["virtual-npu", "nnapi-reference"] },
    { ops = ["TANH", "*", "*", "RELU"], effect = "offset", amount = 3 },
    { ops = ["NEG", "TRANSPOSE", "TRANSPOSE", "RELU"], effect = "offset", amount = 3 },
    { ops = ["NEG", "TRANSPOSE", "RELU"], effect = "offset", amount = 3 },
    { ops = ["DEPTHWISE_CONV_2D"], effect = "offset", amount = 9, when = { dtype = "uint8", stride = 2 } },
    { ops = ["CONV_2D", "ADD", "AVERAGE_POOL_2D"], effect = "crash" },
]
"""


def device_spec(folder):
    (folder / "planted.toml").write_text(PROFILE)
    return f"virtual:{folder / 'planted.toml'}"


def save(path, model):
    """`model` is a Model, or text for `wire`."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(write_tflite(wire(model, shape=(2, 8)) if isinstance(model, str) else model))
    return path
