import pytest
import torch

import course_utils as cu
from course_utils.models import threads


class Machine:
    """Four cores, a clock, and the load that other processes put on them."""

    def __init__(self, monkeypatch):
        self.seconds, self.other_seconds, self.thread_count = 0.0, 0.0, 4
        monkeypatch.setattr(threads, "monotonic", lambda: self.seconds)
        monkeypatch.setattr(threads, "read_other_cpu_seconds", lambda: (self.other_seconds, 4))
        monkeypatch.setattr(threads, "MONITOR", threads.LoadMonitor())
        monkeypatch.setattr(torch, "get_num_threads", lambda: self.thread_count)
        monkeypatch.setattr(torch, "set_num_threads", lambda n: setattr(self, "thread_count", n))

    def advance_second(self, load):
        self.seconds, self.other_seconds = self.seconds + 1, self.other_seconds + load


@pytest.mark.parametrize(
    ("user_count", "load", "expected"),
    [(4, 0.1, 4), (4, 0.5, 3), (4, 1.1, 3), (4, 4, 1), (2, 1, 2), (4, -3, 4)],
)
def test_the_thread_count_follows_the_load_and_is_restored(monkeypatch, user_count, load, expected):
    machine = Machine(monkeypatch)
    machine.thread_count = user_count
    machine.advance_second(load)
    with pytest.raises(KeyboardInterrupt), threads.limit_threads():
        assert machine.thread_count == expected
        machine.advance_second(0)
        with threads.limit_threads():
            assert machine.thread_count == user_count
        machine.advance_second(load)
        threads.update_thread_count()
        assert machine.thread_count == expected
        raise KeyboardInterrupt
    assert machine.thread_count == user_count


def test_scoring_and_decoding_leave_a_busy_core_alone(llama, trace, monkeypatch):
    machine, counts = Machine(monkeypatch), set()
    machine.advance_second(1)
    with llama.model.lm_head.register_forward_hook(lambda *_: counts.add(machine.thread_count)):
        cu.remove_steps(llama, trace, [0])
    assert (counts, machine.thread_count) == ({3}, 4)


def test_our_own_cpu_time_is_not_counted_as_load(monkeypatch):
    before, core_count = threads.read_other_cpu_seconds()
    own_seconds = threads.process_time()
    monkeypatch.setattr(threads, "process_time", lambda: own_seconds + 1e6)
    assert threads.read_other_cpu_seconds() == (pytest.approx(before - 1e6, abs=1e3), core_count)
