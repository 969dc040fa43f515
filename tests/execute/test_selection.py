import shutil
from collections import Counter

import pytest

from harness.cases.case import family_of
from harness.errors import InputError
from harness.execute.selection import select
from harness.judge.record import Selection


def labels(*inputs, **options):
    return [recipe.label for recipe in select(Selection(inputs=inputs, **options))]


def test_a_case_that_two_inputs_name_runs_once():
    assert labels("floor", "floor/*", labels("floor")[0]) == labels("floor")


def test_shards_share_out_every_case_once():
    shards = [labels("add", shard=(number, 3)) for number in (1, 2, 3)]
    assert sorted(label for shard in shards for label in shard) == sorted(labels("add"))


def test_smoke_takes_a_few_cases_of_every_family():
    counts = Counter(map(family_of, labels(smoke=True)))
    assert set(counts) == set(map(family_of, labels()))
    assert max(counts.values()) == 3


def test_dtype_keeps_the_cases_that_compute_in_it():
    assert labels("add", dtypes=("uint8",)) == [label for label in labels("add") if "dtype=tf.uint8" in label]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (("models/missing.tflite",), {}, "no such file"),
        (("add",), {"only": ("mul/*",)}, "no case"),
        (("add",), {"dtypes": ("float",)}, "not a type"),
        (("add",), {"shard": (0, 2)}, "no such shard"),
        (("add",), {"failed_from": "nowhere"}, "not a run folder"),
    ],
)
def test_a_selection_that_gives_nothing_is_an_error(inputs, options, message):
    with pytest.raises(InputError, match=message):
        labels(*inputs, **options)


def test_two_files_cannot_share_a_label(data, tmp_path):
    first = data / "models/litert/add.bin"
    with pytest.raises(InputError, match="both"):
        labels(str(first), str(shutil.copy(first, tmp_path)))
