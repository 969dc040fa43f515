"""Makes the requests that libneuralnetworks.so makes, in process."""

import struct

import numpy as np

from harness.virtual.driver import Driver
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.model import DTYPES, Lifetime, Operand, Operation, Type
from harness.virtual.profile_file import parse_profile
from harness.virtual.protocol import Argument, Build, Check, Compile, Execute
from harness.virtual.session import Session

AUTO, NPU, REFERENCE = 0, 1, 2
CODES = {definition.name: code for code, definition in DEFINITIONS.items()}
TYPES = {
    "float32": Type.TENSOR_FLOAT32,
    "int32": Type.TENSOR_INT32,
    "uint8": Type.TENSOR_QUANT8_ASYMM,
    "int8": Type.TENSOR_QUANT8_ASYMM_SIGNED,
    "bool": Type.TENSOR_BOOL8,
}


def given(values, dtype="float32", scale=0.0, zero_point=0):
    values = np.array(values, dtype)
    return Operand(TYPES[dtype], values.shape, scale, zero_point, Lifetime.INPUT, value=values.tobytes())


def scalar(value):
    return Operand(Type.INT32, lifetime=Lifetime.CONSTANT, value=struct.pack("<i", value))


def result(dtype="float32", scale=0.0, zero_point=0, shape=(), lifetime=Lifetime.OUTPUT):
    return Operand(TYPES[dtype], shape, scale, zero_point, lifetime)


class Client:
    def __init__(self, profile="", driver=None):
        self.driver = driver or Driver(parse_profile(profile, "profile"))
        self.pauses = []
        self.session = Session(self.driver, self.pauses.append)

    def build(self, operands, operations, relaxed=False):
        """For each operation, the accelerators that support it."""
        self.operands = operands
        self.inputs, self.outputs = (
            [index for index, operand in enumerate(operands) if operand.lifetime is role]
            for role in (Lifetime.INPUT, Lifetime.OUTPUT)
        )
        steps = [Operation(CODES[name], tuple(inputs), tuple(outputs)) for name, inputs, outputs in operations]
        for step in steps:
            self.session.handle(
                Check(step.code, *([operands[i] for i in side] for side in (step.inputs, step.outputs)))
            )
        self.sure_to_compile, *support = self.session.handle(
            Build(1, operands, steps, self.inputs, self.outputs, relaxed)
        )
        return support

    def compile(self, on=NPU, cached=False):
        self.session.handle(Compile(2, 1, on, cached, awaited=True))

    def execute(self):
        """None stands for an output that was not written."""
        arguments = [Argument(self.operands[index].shape, self.operands[index].value) for index in self.inputs]
        answer = self.session.handle(Execute(2, arguments, [1 << 30] * len(self.outputs)))
        outputs = []
        for index in self.outputs:
            size, rank = struct.unpack_from("<II", answer)
            shape, answer = struct.unpack_from(f"<{rank}I", answer, 8), answer[8 + 4 * rank :]
            outputs.append(np.ndarray(shape, DTYPES[self.operands[index].type], answer) if size else None)
            answer = answer[size:]
        return outputs

    def run(self, operands, operations, relaxed=False, **options):
        self.build(operands, operations, relaxed)
        self.compile(**options)
        return self.execute()

    def apply(self, name, inputs, output, **options):
        """One operation with one output."""
        return self.run([*inputs, output], [(name, range(len(inputs)), [len(inputs)])], **options)[0]
