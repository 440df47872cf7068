"""One progress display for nested tasks.

The outermost task has the bar and the ETA, and the innermost is named at the end of that bar. A
file or a pipe gets a plain line at intervals instead, since it can't redraw one.
"""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from tqdm.auto import tqdm

BAR_DELAY_SECONDS = 2.0  # a task that ends sooner shows nothing
BAR_INTERVAL_SECONDS = 0.2
LINE_INTERVAL_SECONDS = 30.0


class Progress:
    """A task's count of finished work."""

    def __init__(self, description: str, total: int | None, unit: str, initial: int) -> None:
        self.description, self.total, self.unit = description, total, unit
        self.count = self.initial = initial
        self.start_time = monotonic()
        self.has_bar = is_interactive()
        delay = BAR_DELAY_SECONDS if self.has_bar else LINE_INTERVAL_SECONDS
        self.next_render_time = self.start_time + delay
        self.bar: tqdm | None = None

    def update(self, count: int = 1) -> None:
        """Add `count` to the finished work, and refresh the display if that is due."""
        self.count += count
        if tasks := ACTIVE.tasks:
            # A later task can belong to a suspended generator, whose count does not change.
            tasks[0].render(innermost=self if self in tasks[1:] else tasks[-1])

    def format_count(self) -> str:
        total = "" if self.total is None else f"/{self.total:,}"
        return f"{self.description}: {self.count:,}{total} {self.unit}".rstrip()

    def format_times(self) -> str:
        """The ETA assumes the mean rate so far, since batched work finishes in bursts."""
        elapsed, finished_count = monotonic() - self.start_time, self.count - self.initial
        text = f"{tqdm.format_interval(elapsed)} elapsed"
        if self.total is None or finished_count <= 0:
            return text
        remaining = elapsed * max(self.total - self.count, 0) / finished_count
        return f"{text}, ETA {tqdm.format_interval(remaining)}"

    def render(self, innermost: "Progress") -> None:
        if (now := monotonic()) < self.next_render_time:
            return
        interval = BAR_INTERVAL_SECONDS if self.has_bar else LINE_INTERVAL_SECONDS
        self.next_render_time = now + interval
        status = self.format_times()
        if innermost is not self:
            status += f" ({innermost.format_count()})"
        if not self.has_bar:
            print(f"{self.format_count()}, {status}", file=sys.stderr, flush=True)
            return
        # `status` goes in tqdm's unit field, since tqdm puts a comma before a postfix.
        if self.bar is None:
            self.bar = tqdm(
                desc=self.format_count(),
                total=self.total,
                unit=status,
                bar_format="{desc} |{bar}| {unit}" if self.total else "{desc}, {unit}",
                leave=False,
                dynamic_ncols=True,
            )
        self.bar.n, self.bar.unit = min(self.count, self.total or self.count), status
        self.bar.set_description_str(self.format_count())


class ActiveTasks(threading.local):
    def __init__(self) -> None:
        self.tasks: list[Progress] = []  # outermost first


ACTIVE = ActiveTasks()


def is_interactive() -> bool:
    """Whether the output goes to a terminal or a notebook."""
    ipython = sys.modules.get("IPython")  # importing it takes time, and a kernel already has
    return sys.stderr.isatty() or hasattr(ipython and ipython.get_ipython(), "kernel")


@contextmanager
def show_progress(
    description: str, total: int | None = None, unit: str = "", initial: int = 0
) -> Iterator[Progress]:
    """Register a task for the length of the block. `initial` is the work that is already done."""
    progress = Progress(description, total, unit, initial)
    # A task of one item has no ETA until it ends, so it leaves the bar to the task inside it.
    tasks = [] if total == 1 else ACTIVE.tasks
    tasks.append(progress)
    try:
        yield progress
    finally:
        if tasks[:1] == [progress]:
            tasks.clear()  # after an interrupt, the traceback keeps inner generators suspended
        elif progress in tasks:
            tasks.remove(progress)
        if progress.bar is not None:
            progress.bar.close()


def track_progress[T](
    items: Iterable[T], description: str, total: int, unit: str = ""
) -> Iterator[T]:
    """Yield `items`, and count each as finished when the next is requested."""
    with show_progress(description, total, unit) as progress:
        for item in items:
            yield item
            progress.update()
