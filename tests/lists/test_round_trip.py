import itertools
from collections import Counter

from harness import api
from harness.lists.update import plan_update
from tests.lists.runs import snapshot, write

DEFECTS = """
[[defect]]
ops = ["TANH"]
effect = "scale"
amount = 0.5

[[defect]]
ops = ["ABS"]
effect = "compile_error"
"""


def test_a_planted_defect_is_red_then_listed_then_fixed_and_leaves_the_lists_as_they_began(tmp_path):
    lists, numbers = tmp_path / "lists", itertools.count()
    write(
        tmp_path, {"defects.toml": DEFECTS, "lists/virtual/virtual-npu/known_failures.txt": "\ufeff# Ours\r\nx crash"}
    )

    def run(device):
        out = tmp_path / f"run{next(numbers)}"
        return api.run("tanh", "abs", device=device, out=out, policy=api.Policy(lists=str(lists)))

    def update(finished):
        plan_update([finished], lists).apply()

    def verdicts(finished):
        return Counter(result.verdict for result in finished.results())

    update(run("virtual"))
    began = snapshot(lists)
    flawed = f"virtual:{tmp_path / 'defects.toml'}"

    red = run(flawed)
    assert red.exit_code == 1
    update(red)
    assert run(flawed).exit_code == 0

    fixed = run("virtual")
    assert (fixed.exit_code, verdicts(fixed)["fixed"]) == (0, verdicts(red)["unexpected"])
    update(fixed)
    assert snapshot(lists) == began
