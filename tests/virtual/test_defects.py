import numpy as np
import pytest

from harness.virtual.model import Lifetime, NnapiError, Status
from harness.virtual.protocol import Await
from tests.virtual.client import AUTO, NPU, REFERENCE, Client, given, result, scalar

BOTH = NPU | REFERENCE


def planted(effect, ops='"ADD"', extra=""):
    return Client(f'[[defect]]\nops = [{ops}]\neffect = "{effect}"\n{extra}')


def add(client, a=(1, 2), b=(3, 4), dtype="float32", **options):
    quantization = (0.5, 2) if dtype in ("uint8", "int8") else ()
    inputs = [given(a, dtype, *quantization), given(b, dtype, *quantization), scalar(0)]
    return client.apply("ADD", inputs, result(dtype, *quantization), **options)


def chain(*names):
    """Unary operations, each feeding the next."""
    inner = [result(shape=(1,), lifetime=Lifetime.TEMPORARY)] * (len(names) - 1)
    return [given([-4]), *inner, result()], [(name, [at], [at + 1]) for at, name in enumerate(names)]


def status_of(action):
    with pytest.raises(NnapiError) as caught:
        action()
    return caught.value.status


@pytest.mark.parametrize(
    ("effect", "amount", "dtype", "expected"),
    [
        ("scale", 1.5, "float32", [6, 9]),
        ("scale", 1.5, "int32", [6, 9]),
        ("scale", 3, "uint8", [2, 8]),  # about the zero point, 2
        ("scale", 3, "int8", [2, 8]),
        ("offset", 0.25, "float32", [4.25, 6.25]),
        ("offset", -1, "int32", [3, 5]),
        ("offset", 3, "uint8", [5, 7]),  # in steps
        ("offset", 1000, "int8", [127, 127]),
        ("nan", 0, "float32", [np.nan, np.nan]),
        ("nan", 0, "uint8", [130, 132]),
        ("nan", 0, "int32", [4 - 2**31, 6 - 2**31]),
    ],
)
def test_value_defects_work_on_every_type(effect, amount, dtype, expected):
    np.testing.assert_array_equal(add(planted(effect, extra=f"amount = {amount}"), dtype=dtype), expected)


def test_offset_flips_booleans():
    client = planted("offset", '"LESS"', "amount = 1")
    assert client.apply("LESS", [given([1, 5]), given([2, 2])], result("bool")).tolist() == [False, True]


def test_an_unwritten_output_gets_no_bytes_and_an_unwritten_temporary_is_zero():
    assert add(planted("unwritten")) is None
    assert planted("unwritten", '"ABS"').run(*chain("ABS", "EXP"))[0] == 1


def test_a_defect_spares_the_reference_unless_it_is_named():
    assert add(planted("nan"), on=REFERENCE).tolist() == [4, 6]
    assert np.isnan(add(planted("nan", extra='accelerators = ["nnapi-reference"]'), on=REFERENCE)).all()


@pytest.mark.parametrize(
    ("names", "expected"),
    [(("ABS", "SQRT"), 20), (("NEG", "SQRT"), 2), (("ABS", "FLOOR", "SQRT"), 2), (("ABS", "SQRT", "NEG"), -20)],
)
def test_a_chain_strikes_only_where_each_operation_feeds_the_next(names, expected):
    assert planted("scale", '"ABS", "SQRT"', "amount = 10").run(*chain(*names))[0] == expected


def test_a_star_is_any_operation():
    assert planted("scale", '"*", "SQRT"', "amount = 10").run(*chain("NEG", "SQRT"))[0] == 20


@pytest.mark.parametrize(
    ("condition", "hit", "spared"),
    [
        ('dtype = "int32"', {"dtype": "int32"}, {}),
        ("rank = 2", {"a": [[1, 2]]}, {}),
        ("broadcast = true", {"b": [3]}, {}),
        ("broadcast = false", {}, {"b": [3]}),
        ("cached = true", {"cached": True}, {}),
    ],
)
def test_a_condition_narrows_a_defect(condition, hit, spared):
    client = planted("unwritten", extra=f"when = {{ {condition} }}")
    assert add(client, **hit) is None
    assert add(client, **spared) is not None


@pytest.mark.parametrize(("strides", "struck"), [((1, 1), False), ((2, 1), True), ((1, 2), True), ((3, 3), False)])
def test_either_stride_meets_a_stride_condition(strides, struck):
    client = planted("unwritten", '"MAX_POOL_2D"', "when = { stride = 2 }")
    inputs = [given(np.ones((1, 4, 4, 1))), *map(scalar, (2, *strides, 2, 2, 0))]
    assert (client.apply("MAX_POOL_2D", inputs, result()) is None) == struck


def test_a_flake_strikes_about_as_often_as_asked():
    client = planted("unwritten", extra="probability = 0.25")
    assert 50 < sum(add(client) is None for _ in range(400)) < 160


def test_an_unsupported_operation_is_left_to_the_reference():
    client = planted("unsupported", '"ABS", "SQRT"')
    assert client.build(*chain("ABS", "SQRT")) == [BOTH, REFERENCE]


def test_a_compile_error_fails_the_compilation():
    client = planted("compile_error", '"ABS"')
    assert client.build(*chain("ABS")) == [BOTH]
    assert status_of(client.compile) is Status.OP_FAILED


@pytest.mark.parametrize(
    ("effect", "sure"), [("nan", BOTH), ("unsupported", REFERENCE), ("compile_error", 0), ("dead_object", 0)]
)
def test_a_compilation_is_promised_only_where_it_cannot_fail(effect, sure):
    client = planted(effect, '"ABS"')
    client.build(*chain("NEG", "ABS"))
    assert client.sure_to_compile == sure


@pytest.mark.parametrize("effect", ["compile_error", "dead_object"])
def test_nnapi_hides_an_error_when_no_accelerator_is_named(effect):
    assert add(planted(effect), on=AUTO).tolist() == [4, 6]


def test_a_dead_accelerator_is_dead_for_every_client_until_it_returns():
    first = planted("dead_object", extra="amount = 60")
    second = Client(driver=first.driver)
    assert status_of(lambda: add(first)) is Status.DEAD_OBJECT
    assert second.build(*chain("ABS")) == [REFERENCE]
    assert status_of(second.compile) is Status.DEAD_OBJECT
    second.session.handle(Await(NPU))
    assert second.pauses == [pytest.approx(60, abs=10)]


def test_delay_pauses_and_leaves_the_result_right():
    client = planted("delay", extra="amount = 0.5")
    assert add(client).tolist() == [4, 6]
    assert client.pauses == [0.5]


def test_fp16_rounds_operands_and_results_on_the_npu_alone():
    client = Client('arithmetic = "fp16"')
    assert add(client, [2049, 1024, 60000], [-2048, 0.25, 60000]).tolist() == [0, 1024, np.inf]
    assert add(client, [2049], [-2048], on=REFERENCE) == 1


def test_an_8_bit_accelerator_declines_other_types():
    client = Client('arithmetic = "8-bit"')
    assert add(client, dtype="uint8").tolist() == [2, 4]
    for dtype in ("float32", "int32"):
        assert client.build([given([1], dtype), result(dtype)], [("ABS", [0], [1])]) == [REFERENCE]


def test_an_older_accelerator_declines_newer_operations():
    assert Client("feature_level = 28").build(*chain("FLOOR", "ABS")) == [BOTH, REFERENCE]
