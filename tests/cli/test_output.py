import json

import pytest

from harness.cli.output import print_json


@pytest.mark.parametrize("name", ["plain", "not UTF-8: \udcff"])
def test_any_name_prints_as_json(capsysbinary, name):
    print_json({name: [name]})
    assert json.loads(capsysbinary.readouterr().out) == {name: [name]}
