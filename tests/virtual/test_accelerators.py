"""Profiles of real accelerators: limits on support, relaxed arithmetic, rounding, slow compilation, shared crashes."""

import threading

import numpy as np
import pytest

from harness.devices.device import open_device
from harness.virtual.driver import Driver
from harness.virtual.model import Status
from harness.virtual.profile_file import load_profile
from harness.virtual.session import Session
from tests.virtual.client import AUTO, NPU, REFERENCE, Client, given, result, scalar
from tests.virtual.test_defects import add, chain, planted, status_of

SLOW = '[[defect]]\neffect = "compile_delay"\namount = 0.3\n'


def on_mixed(name, inputs, output, relaxed=False):
    client = Client(driver=Driver(load_profile("mixed")))
    (bits,) = client.build([*inputs, output], [(name, range(len(inputs)), [len(inputs)])], relaxed)
    return [each.removeprefix("virtual-") for each in client.driver.named(bits)[:-1]]


def test_a_relaxed_accelerator_takes_float32_only_where_fp16_is_allowed():
    client = Client('arithmetic = "relaxed"')
    assert client.build(*chain("ABS")) == [REFERENCE]
    assert add(client, [2049], [-2048], relaxed=True) == 0
    assert add(client, dtype="uint8").tolist() == [2, 4]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("half-even", [-2, -2, 0, 2, 2]), ("half-away", [-3, -2, 1, 2, 2]), ("down", [-3, -2, 0, 1, 2])],
)
def test_quantized_results_are_rounded_as_the_profile_says(rounding, expected):
    client = Client(f'rounding = "{rounding}"')
    operands = [given([-2.5, -1.5, 0.5, 1.75, 2])], result("int8", 1.0)
    assert client.apply("QUANTIZE", *operands).tolist() == expected
    assert client.apply("QUANTIZE", *operands, on=REFERENCE).tolist() == [-2, -2, 0, 2, 2]


def test_rounding_down_leaves_exact_results_alone():
    scale, values = float(np.float32(0.1)), np.arange(255).reshape(1, 1, 1, -1)
    inputs = [given(np.tile(values, (1, 3, 3, 1)), "uint8", scale, 7), *map(scalar, (2, 1, 1, 3, 3, 0))]
    assert (Client('rounding = "down"').apply("AVERAGE_POOL_2D", inputs, result("uint8", scale, 7)) == values).all()


def test_the_accelerators_of_the_mixed_phone_take_different_parts():
    def pool(stride, dtype, *quantization, **options):
        inputs = [given(np.ones((1, 4, 4, 1)), dtype, *quantization), *map(scalar, (2, stride, stride, 2, 2, 0))]
        return on_mixed("AVERAGE_POOL_2D", inputs, result(dtype, *quantization), **options)

    assert pool(1, "float32") == ["gpu"]
    assert pool(1, "float32", relaxed=True) == ["gpu", "npu"]
    assert pool(1, "uint8", 1.0) == ["dsp", "npu"]
    assert pool(2, "uint8", 1.0) == ["npu"]
    assert on_mixed("ABS", [given(np.ones((1,) * 5))], result(), relaxed=True) == []
    assert on_mixed("MAXIMUM", [given([1, 2], "uint8", 1.0), given([1], "uint8", 1.0)], result("uint8", 1.0)) == ["npu"]


def test_the_library_lists_the_accelerators_of_the_profile():
    with open_device("virtual:mixed") as device:
        names = [accelerator.name for accelerator in device.info.accelerators]
    assert names == ["virtual-gpu", "virtual-dsp", "virtual-npu", "virtual-hta", "nnapi-reference"]


def test_an_inexact_operation_is_off_for_the_same_few_values_each_time():
    client, values = planted("inexact", '"RELU"', "amount = 2"), np.arange(256)
    first, second = (client.apply("RELU", [given(values, "uint8", 1.0)], result("uint8", 1.0)) for _ in range(2))
    assert (first == second).all()
    assert sorted((first - values)[first != values]) == [-2] * 4 + [2] * 4


def test_a_compile_delay_comes_once_a_model_and_spares_the_reference():
    client = Client(SLOW)
    client.run(*chain("ABS", "SQRT", "NEG"))
    client.run(*chain("ABS"), on=REFERENCE)
    assert client.pauses == [0.3]
    assert client.sure_to_compile == 0


def test_a_slow_compilation_holds_up_no_other_client():
    driver, all_compiling = Client(SLOW).driver, threading.Barrier(3, timeout=30)
    clients = [Client(driver=driver) for _ in range(3)]
    for client in clients:
        client.session = Session(driver, lambda seconds: all_compiling.wait())
    threads = [threading.Thread(target=add, args=[client]) for client in clients[1:]]
    for thread in threads:
        thread.start()
    assert add(clients[0]).tolist() == [4, 6]
    for thread in threads:
        thread.join()


def test_a_death_destroys_what_other_clients_had_compiled():
    first = planted("dead_object", extra="amount = 0")
    second = Client(driver=first.driver)
    second.run(*chain("ABS"))
    assert status_of(lambda: add(first)) is Status.DEAD_OBJECT
    assert status_of(second.execute) is Status.DEAD_OBJECT
    assert second.run(*chain("ABS"), on=NPU) == [4]


@pytest.mark.parametrize("effect", ['"hang"', '"compile_delay"\namount = 60'])
def test_a_death_ends_the_calls_that_other_clients_are_waiting_in(effect):
    client = Client(f'[[defect]]\nops = ["ADD"]\neffect = {effect}')
    client.session = Session(client.driver, lambda seconds: client.driver.kill("virtual-npu", 0))
    assert status_of(lambda: add(client)) is Status.DEAD_OBJECT
    assert add(client, on=AUTO).tolist() == [4, 6]
