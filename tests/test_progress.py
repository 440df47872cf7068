import io
import re

import pytest

from course_utils import progress
from course_utils.progress import show_progress, track_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    """A list whose one item is the time that the module reads."""
    seconds = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: seconds[0])
    return seconds


def test_a_log_gets_plain_lines_with_the_outer_eta_and_the_inner_task(clock, capsys):
    with show_progress("Study", 10, "problems", initial=2) as study:
        clock[0] = 10
        study.update(2)
        with show_progress("Scoring", 2000, "tokens") as scoring:
            for clock[0] in (40, 41):
                scoring.update(1000)
    assert capsys.readouterr().err == (
        "Study: 4/10 problems, 00:40 elapsed, ETA 02:00 (Scoring: 1,000/2,000 tokens)\n"
    )


def test_a_short_task_shows_nothing(clock, capsys):
    assert list(track_progress("abc", "Letters", 3)) == ["a", "b", "c"]
    assert capsys.readouterr().err == ""


def test_nested_tasks_share_one_line_of_a_terminal(clock, monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    for _ in track_progress(range(2), "Study", 2):
        with show_progress("Decoding", unit="tokens") as decoding:
            clock[0] += 5
            decoding.update(7)
    output = terminal.getvalue()
    assert "\n" not in output
    assert re.search(r"Study: 1/2 \|.*ETA 00:10 \(Decoding: 7 tokens\)", output)


def test_a_suspended_generator_does_not_hide_the_next_task(clock, capsys):
    with show_progress("Interrupted"):
        suspended = track_progress(range(3), "Inner", 3)
        next(suspended)
    with show_progress("Next") as task:
        clock[0] = 60
        task.update()
        suspended.close()
    assert capsys.readouterr().err == "Next: 1, 01:00 elapsed\n"


def test_of_two_interleaved_tasks_the_one_that_advances_is_shown(clock, capsys):
    with (
        show_progress("Study"),
        show_progress("Chains") as chains,
        show_progress("Direct answers"),
    ):
        clock[0] = 60
        chains.update(5)
    assert capsys.readouterr().err == "Study: 0, 01:00 elapsed (Chains: 5)\n"
