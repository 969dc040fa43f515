from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cases import textproto
from harness.cases.textproto import Message, parse, quote
from harness.errors import InputError

names = st.sampled_from(["a", "input", "load_model", "_x9"])
messages = st.recursive(
    st.just(Message()),
    lambda inner: st.lists(st.tuples(names, st.text() | inner), max_size=4).map(Message),
    max_leaves=8,
)


def spell(message):
    return "\n".join(
        f"{name}: {quote(value)}" if isinstance(value, str) else f"{name} {{{spell(value)}}}"
        for name, value in message.fields
    )


@given(messages)
def test_a_message_reads_back(message):
    assert parse(spell(message)) == message


@given(st.text('ab:{}"\\#x0 \n\r\x1c', max_size=30))
def test_any_text_is_read_or_refused(text):
    with suppress(InputError):
        message = parse(text)
        assert parse(spell(message)) == message


def test_bare_values_comments_and_escapes():
    message = parse("m: a='S',b=[1]#2.bin # note\r\nc: { v: \"\\303\\xa9\\t\\q\" }\nm:2")
    assert message.values("m") == ["a='S',b=[1]#2.bin", "2"]
    assert (message.value("m"), message.value("absent", "default")) == ("2", "default")
    (child,) = message.children("c")
    assert (child.value("v"), child.line) == ("é\t\\q", 2)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('a: 1\nb: "open', "f:2: a quoted value never ends"),
        ('a: "open\\"', "f:1: a quoted value never ends"),
        ("a {\n}\n}", "f:3: this '}' closes nothing"),
        ("\na {\n b: 1\n", "f:2: this '{' is never closed"),
        ("a: 1\n\nstray words", "f:3: cannot read 'stray words'"),
        ("a:", "f:1: cannot read"),
        ("a {" * 100_000, "f:1: nested deeper"),
    ],
    ids=range(7),
)
def test_an_error_names_its_line(text, error):
    with pytest.raises(InputError, match=error):
        parse(text, "f")


def test_too_many_fields_are_refused(monkeypatch):
    monkeypatch.setattr(textproto, "MAX_FIELDS", 10)
    with pytest.raises(InputError, match="limit of 10 fields"):
        parse("a: 1 " * 11)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(ending):
    assert parse(f"a: 1 # why{ending}b: 2").fields == [("a", "1"), ("b", "2")]
