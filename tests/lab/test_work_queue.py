from harness.lab.work_queue import PendingConfirmation, WorkQueue


def pending(number):
    return PendingConfirmation("npu", "A", (number,), number)


def test_cases_that_did_not_fit_go_first_and_those_of_a_lost_device_last():
    queue = WorkQueue({"npu": range(6)}, "A")
    job = queue.take("A", 4)
    queue.shorten(job, 2)
    queue.finish(job)
    assert queue.take("A", 9).cases == [2, 3, 4, 5, 0, 1]


def test_a_failure_is_unconfirmable_only_once_no_other_device_is_left_even_if_one_is_stuck_with_it():
    queue = WorkQueue({"npu": []}, "AB")
    queue.add_confirmation(pending(0))
    assert queue.take("A", 1) is None
    assert queue.take("B", 1).confirmations == [pending(0)]
    queue.add_confirmation(pending(1))
    assert list(queue.unconfirmable()) == []
    queue.close()
    assert list(queue.unconfirmable()) == [pending(0), pending(1)]
