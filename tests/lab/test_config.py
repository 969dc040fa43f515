import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.lab.config import Config, Settings, parse_settings

TLS = 'ca = "a"\ncertificate = "b"\nkey = "c"'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('device = ["A"]', "'device' is not a key of a lab's config. Did you mean 'devices'?"),
        ("budget = 60", "Did you mean 'budget_minutes'?"),
        ("reboot = true", "Did you mean 'reboot' under [health]?"),
        ('[health]\nout = "x"', "Did you mean 'out' at the top, before any [table]?"),
        ("[options]\nmax-partitions = 1", "Did you mean 'max_partitions'?"),
        ("[health]\nzzz = 1", "Use one of min_battery,"),
        ('[options]\ntolerance = "tight"', "Use one of default, zip, cts."),
        ('devices = "A"', "Expected `array`, got `str` - at `devices`"),
        ("keep_nights = 0", "Expected `int` >= 1 - at `keep_nights`"),
        ("budget_minutes = nan", "at `budget_minutes`"),
        ("devices = []", "`devices` is empty"),
        ("inputs = []", "`inputs` is empty"),
        ('devices = ["A", " A "]', "has A twice"),
        ('out = "C:\\new"', "single quotes"),
        ("out = nights", "not valid TOML"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ('[cluster]\naddress = "10.0.0.1:8786"', "needs mutual TLS"),
        ('[cluster]\naddress = "0.0.0.0:8786"', "needs mutual TLS"),
        ('[cluster]\naddress = "localhost.example:8786"', "needs mutual TLS"),
        ('[cluster]\naddress = "127.0.0.1:8786"\nca = "a"', "needs mutual TLS"),
        (f'[cluster]\naddress = "tcp://10.0.0.1:8786"\n{TLS}', "Write HOST:PORT"),
        (f'[cluster]\naddress = "10.0.0.1:8786"\nworkers = ["a/b"]\n{TLS}', "cannot name a worker"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_remedy(text, message):
    with pytest.raises(InputError, match=rf"^lab\.toml: .*{re.escape(message)}"):
        parse_settings(text, "lab.toml")


def test_paths_are_relative_to_the_config_however_it_was_saved(tmp_path):
    (tmp_path / "lab.toml").write_bytes(b'\xef\xbb\xbfout = " nights "\r\n\r\n[options]\r\nruntime = "my.aar"\r\n')
    config = Config.load(tmp_path / "lab.toml")
    assert (config.out, config.runtime) == (tmp_path / "nights", tmp_path / "my.aar")
    assert config.policy.lists == str(tmp_path / "manifests")
    specs = ["virtual:p.toml", "qemu:root", "virtual:flawed", "virtual", "tcp:host:5555", "1A2B"]
    assert list(map(config.locate_device, specs)) == [f"virtual:{tmp_path}/p.toml", f"qemu:{tmp_path}/root", *specs[2:]]


@pytest.mark.parametrize(
    ("text", "inputs", "seed"),
    [("", (), 0), ("random = 5", ("*",), 77), ("random = 5\ninputs = []\nseed = 0", (), 0)],
)
def test_random_graphs_add_to_the_suite_with_the_nights_seed(text, inputs, seed):
    selection = Config(Path("lab.toml"), parse_settings(text, "")).selection(77)
    assert (selection.inputs, selection.seed) == (inputs, seed)


KEYS = st.sampled_from([*Settings.__struct_fields__, "options.delegate", "options.shapes.a", "cluster.address", "x"])
VALUES = st.sampled_from(["1", "-1", "inf", "true", '""', '"a"', "[]", '["a"]', "[[1]]", "{}", "{a=1}", "2027-01-02"])


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_value_at_any_key_is_read_or_refused(table):
    with suppress(InputError):
        assert isinstance(parse_settings("".join(f"{k} = {v}\n" for k, v in table.items()), "lab.toml"), Settings)
