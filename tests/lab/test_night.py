import json
import shutil
import subprocess
import sys
import threading
from collections import Counter

import pytest

from harness import api
from harness.analysis.stored import stored_findings
from harness.devices.discovery import Attached
from harness.devices.transport import Health
from harness.errors import InputError, LabError
from harness.execute.folder import RESULTS, Run
from harness.execute.progress import Progress
from harness.execute.selection import run_recipes
from harness.judge.record import LabDevice
from harness.lab import candidates, device_worker, nights, scheduler
from harness.lab.inventory import latest_names
from harness.lab.night import Start, run_lab
from harness.lab.summary import print_night, summarize_night
from harness.lists.update import plan_update
from tests.adbd import wait_until
from tests.lab.support import (
    assert_each_case_once,
    labels,
    lost_after,
    posing_as,
    reporting,
    stand_in,
    states,
    write_config,
)
from tests.support import cli, profile

SLOW = {"ops": ["*"], "effect": "delay", "amount": 0.01}


def wrong(op, **more):
    return {"ops": [op], "effect": "scale", "amount": 1.5, **more}


def test_eight_devices_with_different_defects_one_lost_midway_give_a_complete_and_correct_night(tmp_path, monkeypatch):
    planted = {
        "a": (wrong("ABS"), "abs", "mismatch"),
        "b": ({"ops": ["NEG"], "effect": "nan"}, "neg", "mismatch"),
        "c": ({"ops": ["SIN"], "effect": "compile_error"}, "sin", "error"),
        "d": ({"ops": ["EXP"], "effect": "unsupported"}, "exp", "unsupported"),
        "e": ({"ops": ["SIN"], "effect": "crash"}, "sin", "crash"),
        "f": ({"ops": ["EXP"], "effect": "unwritten"}, "exp", "mismatch"),
    }
    phones = {serial: [profile(tmp_path, defect)] for serial, (defect, _, _) in planted.items()}
    twins = profile(tmp_path, wrong("NEG"), SLOW)
    stand_in(monkeypatch, **phones, kept=[twins], lost=[twins, lost_after(1)])
    cases = [*labels(24), *labels(5, "neg"), *labels(5, "sin"), *labels(5, "exp")]
    prepared, prepare = [], scheduler.prepare_variants
    monkeypatch.setattr(scheduler, "prepare_variants", lambda r, *rest: prepared.extend(r) or prepare(r, *rest))
    settings = {"inputs": cases, "health": {"reconnect_seconds": 0.1}, "reduce_minutes": 2}
    night = run_lab(write_config(tmp_path, devices=[*planted, "kept", "lost"], **settings))

    run = Run.open(night.run.path)
    assert (run.exit_code, run.info.stopped) == (1, ())
    assert_each_case_once(run, cases)
    assert [recipe.label for recipe in prepared] == cases
    expected = {f"virtual+{serial}/virtual-npu": (op, outcome) for serial, (_, op, outcome) in planted.items()}
    expected["virtual/virtual-npu"] = ("neg", "mismatch")
    assert {target.name for target in run.info.targets} == set(expected)
    for result in run.results():
        op, outcome = expected[result.target]
        assert (result.outcome, result.red) == ((outcome, True) if result.case.startswith(op) else ("pass", False))
    assert states(run) == dict.fromkeys([*planted, "kept"], "present") | {"lost": "set-aside"}
    assert 0 < Counter(result.device for result in run.results())["lost"] < len(cases)

    faults = {(target, (op.upper(),), how) for target, (op, how) in expected.items() if how != "unsupported"}
    assert {(each.target, each.ops, each.outcome) for each in stored_findings(run)} == faults
    assert {(each.target, each.ops, each.outcome) for each in night.reductions} == faults
    assert {each.blame for each in (*night.reductions, *stored_findings(run))} == {"driver"}
    assert "virtual+a" in (tmp_path / "nights/index.html").read_text()


def test_each_target_is_judged_by_its_own_criteria_and_a_phones_accelerators_run_side_by_side(tmp_path):
    cases = labels(6, "exp")
    devices, options = ["virtual:mixed", "virtual"], {"jobs": 2}
    run = run_lab(write_config(tmp_path, devices=devices, inputs=cases, options=options)).run
    assert_each_case_once(run, cases)
    passed = {"virtual/virtual-npu", "virtual-mixed/virtual-gpu", "virtual-mixed/virtual-npu+fp16"}
    assert {result.target for result in run.results() if result.outcome == "pass"} == passed
    assert not any(result.outcome.faulty for result in run.results())
    assert any(result.in_company for result in run.results())


def test_twins_confirm_a_failure_and_one_that_they_do_not_share_is_that_phones(tmp_path, monkeypatch):
    common, broken = profile(tmp_path, wrong("NEG"), SLOW), profile(tmp_path, wrong("NEG"), wrong("ABS"), SLOW)
    stand_in(monkeypatch, good=[common], bad=[broken, posing_as(common)])
    cases = [*labels(20), *labels(3, "neg")]
    run = run_lab(write_config(tmp_path, devices=["good", "bad"], inputs=cases)).run

    assert_each_case_once(run, cases)
    own = [result for result in run.results() if result.case.startswith("abs") and result.device == "bad"]
    assert own and all(result.red and result.unconfirmed_by == "good" for result in own)
    assert own[0].reason == "only on bad: the identical device good gave pass"
    shared = [result for result in run.results() if result.case.startswith("neg")]
    assert all(result.red and {result.device, result.confirmed_by} == {"good", "bad"} for result in shared)


def test_update_makes_the_next_night_green_although_a_build_changed(tmp_path, monkeypatch):
    first, second = profile(tmp_path, wrong("ABS")), profile(tmp_path, wrong("NEG"))
    config = write_config(tmp_path, devices=["A", "B"], inputs=[*labels(2), *labels(2, "neg"), *labels(1, "sin")])
    stand_in(monkeypatch, A=[first], B=[second])
    red = run_lab(config).run
    plan_update([red], tmp_path / "manifests").apply()

    plain = tmp_path / "manifests/virtual/virtual-npu"
    plain.mkdir(parents=True)
    (plain / "known_failures.txt").write_text("sin/* mismatch\n")
    stand_in(monkeypatch, A=[first], B=[profile(tmp_path, wrong("NEG"), wrong("SIN"))])
    green = run_lab(config).run

    assert (red.exit_code, green.exit_code) == (1, 0)
    assert [t.name for t in green.info.targets] == [t.name for t in red.info.targets]
    assert {result.verdict for result in green.results()} == {"expected"}


def test_a_missing_device_exits_3_stops_no_other_and_blocks_no_later_night(tmp_path):
    config = write_config(tmp_path, devices=["virtual:gone.toml", "virtual"], inputs=[], random=2, keep_nights=1)
    done = cli("lab", config, "--json")
    summary = json.loads(done.stdout)
    assert done.returncode == summary["exit_code"] == 3
    assert [device["state"] for device in summary["devices"]] == ["missing", "present"]
    assert (summary["targets"][0]["cases"], summary["targets"][0]["not_run"]) == (2, 0)
    assert str(tmp_path / "gone.toml") in summary["stopped"][0]
    with pytest.raises(InputError, match=r"nnapi-harness lab .*lab\.toml --resume"):
        api.resume(summary["run"])

    second = run_lab(config)
    assert not second.resumed and second.run.info.selection.seed != summary["seed"]
    assert second.deleted == [summary["night"]]

    (tmp_path / "gone.toml").write_text('name = "back"')
    resumed = run_lab(config, start=Start.RESUME).run
    assert resumed.path == second.run.path and resumed.info.finished and len(resumed.info.targets) == 2
    assert_each_case_once(resumed, [recipe.label for recipe in run_recipes(second.run)])


def test_an_incomplete_night_prints_each_devices_reason_once(tmp_path, monkeypatch, capsys):
    stand_in(monkeypatch, B=["virtual", lost_after(1)])
    night = run_lab(write_config(tmp_path, devices=["A", "B"], inputs=labels(30), health={"reconnect_seconds": 0}))
    print_night(summarize_night(night))
    printed = " ".join(capsys.readouterr().out.split())
    assert states(night.run) == {"A": "missing", "B": "set-aside"}
    assert [printed.count(device.reason) for device in night.run.info.night.devices] == [1, 1]


def test_a_night_with_no_device_is_recorded_and_is_not_green(tmp_path, monkeypatch):
    stand_in(monkeypatch)
    run = run_lab(write_config(tmp_path, devices=["A"], inputs=labels(1))).run
    assert (run.exit_code, run.info.stopped) == (3, ("A is missing: A: not attached.",))
    assert "A is missing" in (tmp_path / "nights/summary.md").read_text()


def test_a_killed_night_resumes_with_its_seed_and_a_second_lab_is_refused(tmp_path):
    device = profile(tmp_path, SLOW)
    config = write_config(tmp_path, devices=[device], inputs=labels(50), random=1)
    with subprocess.Popen([sys.executable, "-m", "harness", "lab", config]) as process:
        try:
            (path,) = wait_until(lambda: [p for p in tmp_path.glob("nights/*/results.jsonl") if p.stat().st_size], 90)
            with pytest.raises(LabError, match="another lab is running"):
                run_lab(config)
        finally:
            process.kill()
    killed = Run.open(path.parent)
    before = list(killed.results())
    assert len(before) < killed.info.cases
    with path.open("a") as results:
        results.write('{"outcome": "pa')

    night = run_lab(config)
    assert night.resumed and night.run.path == killed.path and night.run.info.finished
    assert night.run.info.selection.seed == killed.info.selection.seed == nights.nightly_seed(killed.path.name)
    assert list(night.run.results())[: len(before)] == before
    assert_each_case_once(night.run, [recipe.label for recipe in run_recipes(killed)])


def test_resume_refills_a_finished_night_that_has_lost_results(tmp_path):
    config = write_config(tmp_path, devices=["virtual"], inputs=labels(3))
    run = run_lab(config).run
    with pytest.raises(InputError, match="Leave out --resume"):
        run_lab(config, start=Start.RESUME)
    lines = (run.path / RESULTS).read_text().splitlines(keepends=True)
    (run.path / RESULTS).write_text(lines[1])
    assert run.exit_code == 3
    with pytest.raises(InputError, match=r"lab .*lab\.toml --resume"):
        api.resume(run.path)

    refilled = run_lab(config, start=Start.RESUME).run
    assert (refilled.path, refilled.exit_code) == (run.path, 0)
    assert_each_case_once(refilled, labels(3))


@pytest.mark.parametrize("change", ["age", "inputs", "new"])
def test_an_interrupted_night_is_left_if_it_is_old_or_its_config_changed(tmp_path, monkeypatch, change):
    stand_in(monkeypatch)
    config = write_config(tmp_path, devices=["A"], inputs=labels(1))
    first = run_lab(config).run
    first.info.night.ended = False
    if change == "age":
        first.info.started = "2020-01-01T00:00:00+00:00"
    elif change == "inputs":
        write_config(tmp_path, devices=["A"], inputs=labels(2))
    first.save()
    assert run_lab(config, start=Start.NEW if change == "new" else Start.AUTO).run.path != first.path


def test_a_stuck_device_holds_up_no_other_and_the_budget_ends_the_night(tmp_path, monkeypatch):
    release, budget = threading.Event(), threading.Event()
    cases = labels(300)

    def stuck(transport):
        push, is_probe = transport.push, iter([True])
        transport.push = lambda *arguments: push(*arguments) if next(is_probe, False) else release.wait() and 1 / 0

    class SpendBudgetOnceTheOtherIsDone(Progress):
        count = 0

        def recorded(self, result):
            self.count += 1
            if self.count == len(cases):
                budget.set()

    clock = scheduler.time.monotonic
    monkeypatch.setattr(scheduler, "time", type("Time", (), {"monotonic": lambda: clock() + 1e6 * budget.is_set()}))
    monkeypatch.setattr(scheduler, "_GRACE_SECONDS", 0.1)
    monkeypatch.setattr("harness.lab.inventory._CLOSING_SECONDS", 0.5)
    stand_in(monkeypatch, stuck=["virtual:flawed", stuck], fine=["virtual"])
    config = write_config(tmp_path, devices=["stuck", "fine"], inputs=cases, budget_minutes=2)
    try:
        run = run_lab(config, progress=SpendBudgetOnceTheOtherIsDone()).run
    finally:
        release.set()
    assert Counter(result.device for result in run.results()) == {"fine": 300}
    assert run.exit_code == 3 and run.info.night.ended
    assert run.info.stopped == (
        "The budget of 2 minutes ran out.",
        "virtual-flawed/virtual-npu: 300 of 300 cases were not run.",
    )


def test_only_a_few_devices_at_once_hold_a_large_model(tmp_path, monkeypatch):
    monkeypatch.setattr(device_worker, "MAX_BYTES", 1)
    monkeypatch.setattr(device_worker, "MAX_LARGE_JOBS", 1)
    alone, test = threading.Lock(), device_worker.run_side_by_side

    def test_alone(work):
        assert [len(batch) for _, batch in work] == [1] and alone.acquire(blocking=False)
        yield from test(work)
        alone.release()

    monkeypatch.setattr(device_worker, "run_side_by_side", test_alone)
    run = run_lab(write_config(tmp_path, devices=[profile(tmp_path, SLOW)] * 2, inputs=labels(4))).run
    assert (run.exit_code, set(states(run).values())) == (0, {"present"})


def test_an_unfit_device_is_waited_for_and_then_set_aside(tmp_path, monkeypatch):
    charging, hot = reporting(Health(battery=5), Health(battery=60)), reporting(Health(temperature=48.5))
    stand_in(monkeypatch, low=["virtual", charging], hot=["virtual:flawed", hot])
    run = run_lab(write_config(tmp_path, devices=["low", "hot"], inputs=labels(2), health={"wait_minutes": 0.005})).run

    low, hot = run.info.night.devices
    assert [event.partition(" ")[2] for event in low.events] == [
        "waiting: its battery is at 5%, below 20%",
        "fit again",
    ]
    assert (hot.state, Counter(result.device for result in run.results())) == ("set-aside", {"low": 2})
    assert run.exit_code == 3 and "48.5 C" in run.info.stopped[0]


@pytest.mark.parametrize("allowed", [True, False])
def test_a_lost_device_is_rebooted_only_if_that_is_allowed(tmp_path, monkeypatch, allowed):
    stand_in(monkeypatch, A=["virtual", lost_after(1)])
    health = {"reconnect_seconds": 0, "reboot": allowed}
    run = run_lab(write_config(tmp_path, devices=["A"], inputs=labels(12), health=health)).run
    assert (run.exit_code, states(run)["A"]) == ((0, "present") if allowed else (3, "set-aside"))
    assert [result.outcome for result in run.results()] == ["pass"] * (12 if allowed else 8)


def test_a_phone_that_keeps_hanging_is_set_aside_and_its_twin_finishes(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.execute.target_runner.HANGS_BEFORE_PROBE", 1)
    sound, hanging = profile(tmp_path, SLOW), profile(tmp_path, {"ops": ["ABS"], "effect": "hang"})
    stand_in(monkeypatch, good=[sound], bad=[hanging, posing_as(sound)])
    run = run_lab(write_config(tmp_path, devices=["good", "bad"], inputs=labels(20), options={"timeout": 2.5})).run
    assert_each_case_once(run, labels(20))
    assert (run.exit_code, states(run)) == (1, {"good": "present", "bad": "set-aside"})
    assert [(r.outcome, r.device, r.unconfirmed_by) for r in run.results() if r.red] == [("timeout", "bad", "good")]


def test_a_phone_that_was_attached_last_night_is_missed_once(tmp_path, monkeypatch):
    config = write_config(tmp_path, devices=None, inputs=labels(1))
    stand_in(monkeypatch, A=["virtual"], B=["virtual"], C=[profile(tmp_path, SLOW)])
    runs = []
    for serials in "AB", "A", "C":
        monkeypatch.setattr(
            candidates, "attached", lambda serials=serials: [Attached(s, "device", "") for s in serials]
        )
        runs.append(run_lab(config).run)
    assert [run.exit_code for run in runs] == [0, 3, 3]
    assert [states(run) for run in runs[1:]] == [{"A": "present", "B": "missing"}, {"C": "present", "A": "missing"}]
    assert latest_names([LabDevice(id="B"), LabDevice(id="new")], runs) == {"B": "virtual"}


def test_an_interrupted_night_does_not_go_on_with_another_build(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    config = write_config(tmp_path, devices=["A"], inputs=labels(200))
    stand_in(monkeypatch, A=[profile(tmp_path, SLOW)])
    monkeypatch.setattr(scheduler.Scheduler, "_watch", interrupt)
    first = run_lab(config).run
    assert first.exit_code == 3 and first.info.stopped[0] == "The night was interrupted."

    monkeypatch.undo()
    stand_in(monkeypatch, A=["virtual"])
    second = run_lab(config)
    assert second.resumed and second.run.exit_code == 3 and "build or driver changed" in second.run.info.stopped[0]


def test_retention_deletes_only_the_labs_own_old_nights(tmp_path, monkeypatch):
    stand_in(monkeypatch)
    config, out = write_config(tmp_path, devices=["A"], inputs=labels(1), keep_nights=2), tmp_path / "nights"
    model = run_lab(config).run

    def plant(folder, name=None, config="lab.toml", finished=None):
        run = Run.open(shutil.copytree(model.path, folder))
        run.info.started, run.info.finished = f"{folder.name[:10]}T01:00:00+00:00", finished
        run.info.night.name, run.info.night.config = name or folder.name, config
        run.save()
        return folder

    outside = plant(tmp_path / "2020-01-01")
    (out / outside.name).symlink_to(outside)
    (plant(out / "2020-01-02") / "link").symlink_to(outside)
    plant(out / "2020-01-03", finished="2020-01-03T02:00:00+00:00")
    plant(out / "2020-01-04", config="other.toml")
    plant(out / "2020-01-05_7", name="2020-01-05")
    (out / "2020-01-06").mkdir()
    plant(out / "2020-01-07")
    before = set(out.iterdir())

    night = run_lab(config)
    assert night.deleted == ["2020-01-02", "2020-01-07"]
    assert set(out.iterdir()) == before - {out / name for name in night.deleted} | {night.run.path}
    assert (outside / "run.json").exists()
