import json
from xml.etree import ElementTree

import pytest

from harness import api
from harness.analysis.stored import stored_findings
from harness.errors import InputError
from harness.execute.folder import Run
from harness.options import Selection
from harness.report.digest import Status
from harness.report.overview import MAX_DRIFTS
from harness.report.rewrite import report
from tests.lists.runs import result, save_run, snapshot, target
from tests.report.nights import save_night
from tests.support import cli


def shard(folder, number, total=3, outcome="pass", inputs=(), **fields):
    selection = Selection(inputs=inputs, shard=(number, total))
    results = [result(f"add/{number}", outcome)]
    return save_run(folder / f"shard{number}", results, **{"selection": selection, "cases": 1} | fields).path


def test_one_run_gets_its_reports_again_in_place_or_elsewhere(tmp_path):
    run = save_run(tmp_path / "run", [result("a", "crash")], cases=1)
    for out in (None, tmp_path / "elsewhere"):
        written = report(run.path, out=out)
        assert written.status is Status.FAILED
        assert written.files == [str((out or run.path) / name) for name in ("report.html", "summary.md", "junit.xml")]
        assert "1 of 1 result unexpected" in ((out or run.path) / "report.html").read_text()


def test_real_shards_merge_into_a_run_with_evidence_causes_and_blame(tmp_path):
    for number in (1, 2):
        selection = Selection(inputs=("l2_pool_2d", "tanh"), shard=(number, 2))
        api.run(selection, device="virtual:flawed", out=tmp_path / "shards" / str(number))
    assert report(tmp_path / "shards", out=tmp_path / "all").status is Status.FAILED
    merged = Run.open(tmp_path / "all")
    results = list(merged.results())
    assert {each.case for each in results} == {recipe.label for recipe in api.select(merged.info.selection)}
    assert all((merged.path / each.evidence / "case.zip").exists() for each in results if each.red)
    assert [(finding.ops, finding.blame) for finding in stored_findings(merged)] == [(("L2_POOL_2D",), "driver")]
    assert ElementTree.parse(merged.path / "junit.xml").getroot().get("tests") == str(len(results))


def test_a_missing_shard_is_named_everywhere_and_exits_3_until_it_comes(tmp_path):
    out, shards = tmp_path / "all", [shard(tmp_path, 1), shard(tmp_path, 3)]
    done = cli("report", *shards, "--out", out, "--json")
    assert (done.returncode, json.loads(done.stdout)["missing_shards"]) == (3, [2])
    for name in ("report.html", "summary.md", "junit.xml"):
        assert "Shard 2/3 is missing" in (out / name).read_text()
    assert "--resume" not in (out / "summary.md").read_text()
    assert report(*shards, shard(tmp_path, 2), out=out).status is Status.PASSED
    assert len(list(Run.open(out).results())) == 3


def test_the_only_shard_that_arrived_does_not_pass_for_the_run(tmp_path):
    assert report(shard(tmp_path, 2), out=tmp_path / "all").missing_shards == [1, 3]


@pytest.mark.parametrize("fault", [{"finished": None}, {"cases": 2}])
def test_a_shard_that_lacks_results_leaves_the_merge_incomplete(tmp_path, fault):
    report(shard(tmp_path, 1, 2), shard(tmp_path, 2, 2, **fault), out=tmp_path / "all")
    assert Run.open(tmp_path / "all").exit_code == 3


@pytest.mark.parametrize(
    ("other", "word"),
    [({"total": 4}, "number of shards"), ({"inputs": ("mul",)}, "cases"), ({"targets": [target("tablet")]}, "targets")],
)
def test_shards_of_different_runs_are_refused(tmp_path, other, word):
    with pytest.raises(InputError, match=f"differ in their {word}"):
        report(shard(tmp_path, 1), shard(tmp_path, 2, **other), out=tmp_path / "all")
    assert not (tmp_path / "all").exists()


def test_a_merge_overwrites_neither_a_run_nor_other_files(tmp_path):
    shards = [shard(tmp_path, 1, 2), shard(tmp_path, 2, 2)]
    before = snapshot(tmp_path)
    for out in (shards[0], tmp_path, shards[0] / "run.json"):
        with pytest.raises(InputError, match="--out"):
            report(*shards, out=out)
    assert snapshot(tmp_path) == before


def test_evidence_outside_a_shard_is_not_copied(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/log.txt").write_text("not for the report")
    results = [result("a", "crash", evidence="../private")]
    run = save_run(tmp_path / "one", results, selection=Selection(inputs=("add",), shard=(1, 1)), cases=1)
    report(run.path)
    report(run.path, out=tmp_path / "out/all")
    assert "not for the report" not in (run.path / "report.html").read_text()
    assert not (tmp_path / "out/private").exists()


def test_several_runs_give_a_trend_in_any_order(tmp_path):
    old, new = save_night(tmp_path, 1, {"a": "pass"}), save_night(tmp_path, 2, {"a": "crash"}, "build/2")
    written = report(new.path, old.path, out=tmp_path / "trend")
    assert written.headline.startswith("1 regression")
    assert [(case.case, case.history.since.build) for case in written.cases] == [("a", "build/2")]
    assert (tmp_path / "trend/index.html").exists()


def test_a_trend_shows_the_worse_drifts_first_and_counts_them_all(tmp_path):
    better = [f"add/{number}" for number in range(MAX_DRIFTS)]
    save_night(tmp_path, 1, dict.fromkeys(better, "partial cpu=2") | {"mul/a": "partial cpu=2"})
    save_night(tmp_path, 2, dict.fromkeys(better, "partial cpu=1") | {"mul/a": "partial cpu=3"})
    report(tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert (page.count("<b>worse:"), page.count("<b>better:")) == (1, MAX_DRIFTS - 1)
    assert f"{MAX_DRIFTS + 1} changes in delegation" in page


def test_a_lab_whose_newest_night_is_corrupt_replaces_its_green_page(tmp_path):
    save_night(tmp_path, 1, {"a": "pass"})
    assert report(tmp_path).status is Status.PASSED
    (save_night(tmp_path, 2, {"a": "pass"}).path / "run.json").write_text("")
    assert report(tmp_path).status is Status.UNREADABLE
    assert "Unreadable" in (tmp_path / "index.html").read_text()
    assert "Unreadable" in (tmp_path / "summary.md").read_text()


def test_a_path_without_runs_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "absent", tmp_path / "file"):
        with pytest.raises(InputError, match="`run --out` or `lab` wrote"):
            report(path)


def test_a_file_of_the_users_own_is_not_replaced_but_an_earlier_report_is(tmp_path):
    run = save_night(tmp_path / "lab", 1, {"a": "pass"})
    for _ in range(2):
        report(run.path, out=tmp_path / "out")
        report(tmp_path / "lab")
    (tmp_path / "lab/index.html").write_text("<h1>Our nnapi-harness lab</h1>")
    with pytest.raises(InputError, match="not an earlier report"):
        report(tmp_path / "lab")


def test_a_night_in_which_nothing_ran_is_not_green(tmp_path):
    save_run(tmp_path / "night", [], targets=[])
    written = report(tmp_path)
    assert (written.status, written.nights[0].status) == (Status.INCOMPLETE, Status.INCOMPLETE)
