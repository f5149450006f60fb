"""The progress line of the command and of the API, and the callback behind them."""

import signal

import pytest

import plait
from support import small_models as models

ERASE = "\r\033[K"


@pytest.fixture(params=["command", "api"])
def compiling(request, save):
    """Python's arguments for a compile."""
    path = save(models.scale())
    if request.param == "command":
        return ["-m", "plait", "explain", "--stage=assembly", path]
    return ["-c", "import plait, sys; plait.compile(sys.argv[1])", path]


def test_a_terminal_shows_progress_and_is_left_clean(python_stderr, compiling):
    before, *updates, after = python_stderr(*compiling, delay=0, terminal=True).split(ERASE)
    assert before == after == ""
    assert updates
    assert all(update.startswith("plait: ") and "\n" not in update for update in updates)


def test_a_short_compile_shows_nothing(python_stderr, compiling):
    assert python_stderr(*compiling, delay=3600, terminal=True) == ""


def test_a_pipe_is_shown_nothing(python_stderr, compiling):
    assert python_stderr(*compiling, delay=0, terminal=False) == ""


def test_a_callback_hears_of_each_stage():
    reports = []
    plait.compile(models.scale(), progress=lambda *report: reports.append(report))
    assert len({stage for stage, _, _ in reports}) > 1
    assert all(0 <= done <= total for _, done, total in reports)


def test_ctrl_c_abandons_the_compile_at_any_point():
    reports = []
    plait.compile(models.scale(), progress=lambda *report: reports.append(report))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        # Which other reports there are depends on how the threads share the work.
        for point in [each for each in reports if each[1] in (0, each[2])]:

            def interrupt(*report, point=point):
                if report == point:
                    signal.raise_signal(signal.SIGINT)

            with pytest.raises(KeyboardInterrupt):
                plait.compile(models.scale(), progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
