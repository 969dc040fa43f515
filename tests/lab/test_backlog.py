from harness.lab.backlog import Backlog, Doubt


def doubt(number):
    return Doubt("npu", "A", (number,), number)


def test_cases_that_did_not_fit_go_first_and_those_of_a_lost_device_last():
    backlog = Backlog({"npu": range(6)}, "A")
    job = backlog.take("A", 4)
    backlog.shorten(job, 2)
    backlog.hand_in(job)
    assert backlog.take("A", 9).cases == [2, 3, 4, 5, 0, 1]


def test_a_doubt_is_an_orphan_only_once_no_twin_is_left_even_if_one_is_stuck_with_it():
    backlog = Backlog({"npu": []}, "AB")
    backlog.add_doubt(doubt(0))
    assert backlog.take("A", 1) is None
    assert backlog.take("B", 1).doubts == [doubt(0)]
    backlog.add_doubt(doubt(1))
    assert list(backlog.orphans()) == []
    backlog.close()
    assert list(backlog.orphans()) == [doubt(0), doubt(1)]
