import os
import signal
import time
from collections import Counter
from contextlib import closing

from harness.sweep.workers import JOBS_PER_WORKER, Job, Lost, Workers


def work(task, threads):
    if task == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if task == "hang":
        signal.pause()
    return task, threads


def run(jobs, cores=2, memory=100, work=work, **kwargs):
    with closing(Workers(work, cores, memory)) as workers:
        return dict(workers.run(jobs, **kwargs))


def test_a_crash_costs_one_job():
    answers = run([Job(task, 60) for task in ("a", "crash", "b", "c")])

    assert [answers[task][0] for task in "abc"] == ["a", "b", "c"]
    assert (answers["crash"].kind, "signal 9" in answers["crash"].reason) == ("crash", True)


class Unreadable:
    def __reduce__(self):
        return int, ("not a number",)


def test_an_answer_that_cannot_be_read_costs_one_job():
    answers = run(
        [Job("bad", 60), Job("a", 60)], work=lambda task, _: Unreadable() if task == "bad" else task
    )

    assert (answers["bad"].kind, answers["a"]) == ("crash", "a")


def test_a_hang_costs_one_job():
    answers = run([Job("hang", 0.2), Job("a", 60), Job("b", 60)], cores=1)

    assert isinstance(answers["hang"], Lost) and answers["hang"].kind == "hang"
    assert [answers[task][0] for task in "ab"] == ["a", "b"]


def test_a_lone_job_gets_every_core():
    assert run([Job("a", 60)], cores=4) == {"a": ("a", 4)}


def test_nothing_starts_after_the_deadline():
    assert run([Job("a", 60)], deadline=time.monotonic()) == {}


def test_jobs_that_do_not_fit_in_memory_together_take_turns(tmp_path):
    def hold(task, threads):
        if task.startswith("large"):
            (lock := tmp_path / "lock").mkdir()  # fails, and so kills the worker, if the other holds it
            time.sleep(0.05)
            lock.rmdir()
        return task

    jobs = [Job("large 1", 60, 70), Job("large 2", 60, 70), Job("small", 60, 10), Job("large 3", 60, 500)]

    assert run(jobs, cores=3, work=hold) == {job.task: job.task for job in jobs}


def test_a_worker_is_replaced_before_it_grows_large():
    with closing(Workers(lambda *_: os.getpid(), cores=1, memory=0)) as workers:
        answers = [answer for _, answer in workers.run(Job(n, 60) for n in range(JOBS_PER_WORKER + 5))]
    assert list(Counter(answers).values()) == [JOBS_PER_WORKER, 5]
