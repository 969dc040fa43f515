import pytest

from benchmarks.real_bugs.__main__ import disagreements
from benchmarks.real_bugs.bug import BUGS
from benchmarks.real_bugs.census import near_cases, take_census
from benchmarks.real_bugs.defects import LOG


@pytest.fixture(scope="module")
def near(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(LOG, "")
        cases = (case for bug in BUGS.values() for case in near_cases(bug))
        return take_census(cases, tmp_path_factory.mktemp("census"))


def test_every_bug_has_models_on_both_sides_of_its_boundary(near):
    sides = {name: set() for name in BUGS}
    for label, seen in near.items():
        name = label.split()[0]
        if seen.can_judge(BUGS[name]):
            sides[name].add(name in seen.fired)
    assert [name for name in BUGS if sides[name] != {False, True}] == []


@pytest.mark.parametrize(
    ("conditions", "misses", "overreaches"),
    [
        ("quantized=true,kernel>=7", False, False),
        ("dtype=uint8|int8,kernel>=7", False, False),
        ("quantized=true,kernel=7", True, False),
        ("quantized=true,kernel>=6", False, True),
        ("kernel>=7", False, True),
    ],
)
def test_a_cause_is_judged_by_what_it_matches(near, conditions, misses, overreaches):
    missed, extra = disagreements(f"DEPTHWISE_CONV_2D[{conditions}]", BUGS["depthwise_7x7"], near)
    assert (bool(missed), bool(extra)) == (misses, overreaches)
