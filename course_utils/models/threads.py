"""Use only the CPU cores that other processes leave idle.

After each operation, PyTorch's OpenMP threads spin until the last of them arrives. If that one
shares a core with another process, every operation waits for a time slice of the scheduler, and a
forward pass has hundreds of operations. OMP_WAIT_POLICY would shorten the wait, but it is read
when PyTorch is imported, which a notebook may do first. The thread count can change at any time.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, process_time

import psutil
import torch

SAMPLE_SECONDS = 0.5  # the system counts CPU time in steps of 10 ms
LOAD_TOLERANCE = 0.3  # in cores. A busy process that shares a core with us still gets 0.5


def read_other_cpu_seconds() -> tuple[float, int]:
    """Return the CPU time of other processes on the cores that we may use, and the core count."""
    times, process = psutil.cpu_times(percpu=True), psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has no affinity
        allowed = set(process.cpu_affinity())
        times = [core for index, core in enumerate(times) if index in allowed] or times
    busy_seconds = sum(core.user + core.system + getattr(core, "nice", 0) for core in times)
    return busy_seconds - process_time(), len(times)


class LoadMonitor:
    """Estimates the idle cores from the load between its last two samples."""

    def __init__(self) -> None:
        self.sample_time = monotonic()
        self.other_seconds, self.idle_core_count = read_other_cpu_seconds()

    def count_idle_cores(self) -> int:
        if (elapsed := monotonic() - self.sample_time) >= SAMPLE_SECONDS:
            other_seconds, core_count = read_other_cpu_seconds()
            load = (other_seconds - self.other_seconds) / elapsed
            self.idle_core_count = core_count - max(0, math.ceil(load - LOAD_TOLERANCE))
            self.sample_time, self.other_seconds = self.sample_time + elapsed, other_seconds
        return self.idle_core_count


class ThreadLimit(threading.local):
    user_count: int | None = None  # PyTorch's thread count outside `limit_threads`


MONITOR, LIMIT = LoadMonitor(), ThreadLimit()


@contextmanager
def limit_threads() -> Iterator[None]:
    """Run the block on at most one thread for each idle core, and then restore the count."""
    if LIMIT.user_count is not None:
        update_thread_count()
        yield
        return
    user_count = LIMIT.user_count = torch.get_num_threads()
    try:
        update_thread_count()
        yield
    finally:
        LIMIT.user_count = None
        set_thread_count(user_count)


def update_thread_count() -> None:
    """Inside `limit_threads`, follow a change in the load."""
    if LIMIT.user_count is not None:
        set_thread_count(max(1, min(LIMIT.user_count, MONITOR.count_idle_cores())))


def set_thread_count(count: int) -> None:
    if count != torch.get_num_threads():  # setting it rebuilds thread pools
        torch.set_num_threads(count)
