from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.graph.patterns import parse_pattern
from harness.judge.outcome import Outcome
from harness.lists.document import LINE_END
from harness.lists.entry import ListFile, ListKind, Scope, Terms, format_line, parse_line

FILE = ListFile(Path("known_failures.txt"), ListKind.KNOWN_FAILURES, Scope.TARGET)
TRICKY = st.text('aAB_ *#"\\[]()>;:|=\t\n\r\x85é', min_size=1)
TERMS = st.builds(
    Terms,
    st.frozensets(st.sampled_from([outcome for outcome in Outcome if outcome is not Outcome.PASS])),
    st.booleans(),
    st.sampled_from([None, 0.0, 1.2e-5, 3.0, float("inf")]),
    st.none() | st.integers(0, 999),
    st.sampled_from([(), (("0", 3.0),), (("12+13", 1.2e6), ("whole", float("inf")))]),
)


@given(TRICKY | st.text(min_size=1), TERMS)
def test_any_label_reads_back_as_it_was_written(label, terms):
    line = format_line(label, terms, "why # not")
    entry = parse_line(line, FILE, 1)
    assert not LINE_END.search(line)
    assert (entry.label, entry.terms, entry.reason, entry.pattern) == (label, terms, "why # not", None)


@given(TRICKY)
def test_any_line_is_read_or_refused_with_its_place(text):
    with suppress(InputError):
        entry = parse_line(text, FILE, 7)
        assert entry is None or entry.place == "known_failures.txt:7"


@pytest.mark.parametrize(
    "pattern",
    [
        "MEAN",
        "MEAN[dtype=int8]",
        "CONV_2D[stride_w=2, size >= 64] > ADD",
        "ADD|SUB>MUL",
        "*[dtype=uint8]",
        "* > ADD",
        "a:ADD > MUL; a >(0, 1) SUB",
    ],
)
def test_a_line_that_starts_with_an_operator_holds_a_pattern(pattern):
    entry = parse_line(f"{pattern} mismatch error=2 # why", FILE, 1)
    assert (entry.pattern, str(entry.terms), entry.reason) == (parse_pattern(pattern), "mismatch error=2", "why")


@pytest.mark.parametrize("label", ["*", "*[1,3]*", "MEAN.tflite", "ADD/x", "a.tflite#serving", "mean"])
def test_other_lines_hold_labels(label):
    entry = parse_line(f"{label} mismatch", FILE, 1)
    assert (entry.label, entry.pattern) == (label, None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a missmatch", "'missmatch' is not an outcome. Use mismatch, error, crash, timeout or flaky."),
        ("MEAN missmatch", "'missmatch' is not an outcome"),
        ("my model.tflite crash", "double quotes"),
        ('"my model.tflite crash', "not closed"),
        (r'"C:\models\a.tflite"', "bad escape"),
        ("a mismatch error=nan", "not the size of an error"),
        ("a mismatch error=0,5", "not the size of an error"),
        ("a partial cpu=-1", "not a count"),
        ("a mismatch wrong=3", "not PART:ERROR"),
        ("a mismatch wrong=", "not PART:ERROR"),
        ("a mismatch wrong=3:9, 7:4", "no spaces"),
        ("a mismatch wrong=3:big", "not the size of an error"),
        ("a mismatch wrong=3:9 wrong=3:4", "part 3 twice"),
        ("ADD mismatch wrong=3:9", "a graph pattern cannot have it"),
        ("a bug=12", "'bug' is not a key"),
        ("a pass mismatch", "stands alone"),
        ("ADD[dtype mismatch", "Write a pattern like"),
        pytest.param("a" * 70_000, "longer than", id="long"),
    ],
)
def test_a_bad_line_is_refused_with_its_place_and_the_remedy(line, message):
    with pytest.raises(InputError, match=r"^known_failures\.txt:14: ") as refusal:
        parse_line(line, FILE, 14)
    assert message in str(refusal.value)
