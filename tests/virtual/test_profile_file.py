import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.profile import Effect, Profile
from harness.virtual.profile_file import load_profile, parse_profile

ADD = '[[defect]]\nops = ["ADD"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('nmae = "x"', "Did you mean 'name'?"),
        ('name = "../x"', "cannot name a device"),
        ("feature_level = 5", "Use one of 27, 28"),
        ('arithmetic = "fp-16"', "Did you mean 'fp16'?"),
        ("[[defects]]", "Did you mean 'defect'?"),
        ('[defect]\nops = ["ADD"]', "[[defect]]"),
        ('[[defect]]\nops = ["conv2d"]\neffect = "nan"', "Did you mean 'CONV_2D'?"),
        ('[[defect]]\nops = "ADD"\neffect = "nan"', "defect 1.ops"),
        (ADD, "it has no effect"),
        (
            f'{ADD}effect = "nan"\n{ADD}effect = "crsh"',
            "defect 2: 'crsh' is not a value of effect. Did you mean 'crash'",
        ),
        (ADD + 'effect = "scale"', "needs an amount"),
        (ADD + 'effect = "scale"\namount = nan', "finite"),
        (ADD + 'effect = "delay"\namount = -1', "from 0 to"),
        (ADD + 'effect = "nan"\nprobability = 50', "<= 1.0"),
        (ADD + 'effect = "nan"\nwhen = { dtype = "unit8" }', "Did you mean 'uint8'?"),
        (ADD + 'effect = "nan"\nwhen = { strides = 2 }', "Did you mean 'stride'?"),
        (ADD + 'effect = "nan"\nwhen = { stride = 2 }', "ADD has no stride"),
        (ADD + 'effect = "nan"\naccelerators = ["npu"]', "virtual-npu"),
        ('[[defect]]\neffect = "nan"', "names no operation"),
        (ADD + 'python = "a.py:f"', "Remove `ops`"),
        (ADD + 'effect = "nan"\nstage = "compile"', "Remove `stage`"),
        ('[[defect]]\neffect = "compile_delay"', "needs an amount"),
        ('rounding = "half_away"', "Did you mean 'half-away'?"),
        ('[[accelerator]]\nname = "a b"', "accelerator 1: 'a b' cannot name an accelerator"),
        ('[[accelerator]]\nname = "nnapi-reference"', "is taken"),
        ('[[accelerator]]\nname = "a"\nsupports = [{ ops = ["conv2d"] }]', "Did you mean 'CONV_2D'?"),
        ('[[accelerator]]\nname = "a"\n' * 8, "length <= 7"),
        ("name = ", "not valid TOML"),
        ("name = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_a_suggestion(text, message):
    with pytest.raises(InputError, match="^my.toml: .*" + re.escape(message)):
        parse_profile(text, "my.toml")


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    text = ADD + 'effect = "hang"\n'
    (tmp_path / "p.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_profile(tmp_path / "p.toml") == parse_profile(text, "")


def test_a_misspelt_shipped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'flawed'"):
        load_profile("flaw")


def test_the_driver_version_follows_the_content_but_not_the_comments():
    profiles = [Profile(), *map(load_profile, ("flawed", "fp16", "quantized"))]
    assert len({profile.driver_version for profile in profiles}) == 4
    assert parse_profile("# nothing\n", "").driver_version == Profile().driver_version


def test_a_profile_keeps_the_version_that_stored_runs_hold():
    assert [load_profile(name).driver_version for name in (None, "flawed")] == ["5f83fafba545", "049695808b0a"]


_VALUES = st.sampled_from(
    ['"ADD"', '["ADD"]', "[]", "[[1]]", "1", "-1.5", "inf", "true", "{}", "2020-01-01", '"delay"']
)
_KEYS = st.sampled_from(
    ["name", "defect", "ops", "effect", "amount", "when", "when.rank", "when.dtype", "accelerators", "python"]
)


@given(st.lists(st.just("[[defect]]") | st.builds("{} = {}".format, _KEYS, _VALUES), max_size=6))
def test_any_table_is_a_profile_or_an_input_error(lines):
    with suppress(InputError):
        assert isinstance(parse_profile("\n".join(lines), "p"), Profile)


def test_the_manual_lists_every_operation_and_effect():
    manual = (Path(__file__).parents[2] / "docs" / "virtual-device.md").read_text()
    names = [definition.name for definition in DEFINITIONS.values()] + list(Effect)
    assert [name for name in names if f"`{name}`" not in manual] == []
