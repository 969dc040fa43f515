from dataclasses import dataclass

import pytest

from harness.cli.output import print_json
from harness.scratch import ScratchDict, ScratchList


@dataclass
class Holder:
    name: str
    items: object
    others: object


@pytest.mark.parametrize("name", ["plain", "not UTF-8: \udcff"])
@pytest.mark.parametrize("count", [0, 2])
def test_scratch_collections_print_as_plain_ones_do(capsysbinary, name, count):
    rows = [(f"{name} {number}", {"lines": ["a\nb", number]}) for number in range(count)]
    printed = []
    for as_list, as_dict in ((list, dict), (ScratchList, ScratchDict)):
        print_json([Holder(name, as_list(rows), as_dict(rows)), as_list(rows)])
        print_json(as_dict(rows))
        printed.append(capsysbinary.readouterr().out)
    assert printed[0] == printed[1]
