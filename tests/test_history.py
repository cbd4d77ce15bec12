import pytest

from clsweep.history import Evaluation, History


def history(task_aware, *evaluations):
    made = [Evaluation(10 * i, i, task_end, correct, None, 0) for i, (task_end, correct) in enumerate(evaluations)]
    return History(task_aware, [7, 3, 5], [10, 10, 20], [], made)


def test_online_metrics():
    metrics = history(
        False, (False, [5]), (True, [8, 0]), (False, [9, 9]), (True, [6, 0, 10]), (True, [2, 4, 14])
    ).metrics()
    assert metrics == pytest.approx(
        # The second class never scored before the end, so it has nothing to forget; the third has gained.
        {"a_auc": (50 + 90) / 2, "a_last": 50, "a_avg": (40 + 40 + 50) / 3, "forgetting": ((80 - 20) + (50 - 70)) / 2}
    )


def test_task_aware_metrics():
    learned = history(True, (True, [9]), (True, [7, 8]), (True, [4, 6, 10]))
    assert learned.task_matrix() == [[90, None, None], [70, 80, None], [40, 60, 50]]
    assert learned.metrics() == pytest.approx(
        {
            "max_forgetting": 35,
            "a_last": 50,
            "a_avg": (90 + 75 + 50) / 3,
            "forgetting": (50 + 20) / 2,
            "plasticity": (90 + 80 + 50) / 3,
        }
    )


def test_an_empty_first_task_and_a_short_stream_give_no_figure_rather_than_zero():
    assert history(False, (True, []), (True, [5, 5, 10])).metrics() == {
        "a_auc": None,
        "a_last": 50,
        "a_avg": 50,
        "forgetting": None,
    }


def test_the_max_form_of_forgetting_counts_from_a_tasks_best():
    metrics = history(True, (True, [4]), (True, [9, 5]), (True, [6, 8, 10])).metrics()
    assert metrics["forgetting"] == pytest.approx((-20 - 30) / 2)
    assert metrics["max_forgetting"] == pytest.approx((30 + 0) / 2)
