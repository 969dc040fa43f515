import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.files import safe_name
from harness.lab.naming import GroupIdentity, choose_names


def names(*sets, earlier=None):
    twins = [GroupIdentity("oriole", tuple(ids)) for ids in sets]
    chosen = choose_names(twins, earlier or {})
    return [chosen[each] for each in twins]


@pytest.mark.parametrize(
    ("sets", "earlier", "expected"),
    [
        (["AB"], {}, ["oriole"]),
        (["A", "BC"], {}, ["oriole+A", "oriole"]),
        (["A", "B"], {}, ["oriole+A", "oriole+B"]),
        (["A", "BC"], dict.fromkeys("ABC", "oriole"), ["oriole+A", "oriole"]),
        (["AB", "C"], {"A": "oriole+A", "B": "oriole", "C": "oriole"}, ["oriole", "oriole+C"]),
        (["ABC"], {"A": "oriole+A", "B": "oriole+A", "C": "oriole"}, ["oriole"]),
        (["A"], {"A": "oriole+A", "B": "oriole"}, ["oriole+A"]),
        (["A"], {"A": "raven"}, ["oriole"]),
        ([["virtual:p/slow.toml"], ["rack1/10.0.0.2:5555"]], {}, ["oriole+slow", "oriole+rack1.10.0.0.2.5555"]),
    ],
)
def test_a_name_follows_the_physical_devices(sets, earlier, expected):
    assert names(*sets, earlier=earlier) == expected


@given(st.lists(st.dictionaries(st.sampled_from("ABCDE"), st.integers(0, 2), min_size=1), max_size=4))
def test_names_are_distinct_and_stay_while_the_rack_does(nights):
    earlier = {}
    for builds in nights:
        sets = [[each for each in builds if builds[each] == build] for build in set(builds.values())]
        chosen = names(*sets, earlier=earlier)
        assert len(set(chosen)) == len(sets) and list(map(safe_name, chosen)) == chosen
        earlier |= {each: name for ids, name in zip(sets, chosen, strict=True) for each in ids}
        assert names(*sets[::-1], earlier=earlier) == chosen[::-1]
