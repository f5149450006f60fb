"""The line that shows how far a long compile has come."""

import os
import sys
import time

_ERASE_LINE = "\r\033[K"
_DEFAULT_DELAY = 0.3


def _delay_seconds() -> float:
    try:
        return float(os.environ["PLAIT_PROGRESS_DELAY"])
    except (KeyError, ValueError):
        return _DEFAULT_DELAY


def _can_redraw() -> bool:
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # Standard error is missing, a stand-in or closed.
        return False


class ProgressLine:
    """One line on standard error, if that is a terminal, once the work has lasted a moment."""

    def __init__(self) -> None:
        self._enabled = _can_redraw()
        self._due = time.monotonic() + _delay_seconds()
        self._shown = False

    def show(self, stage: str, done: int, total: int) -> None:
        if self._enabled and time.monotonic() >= self._due:
            self._shown = True
            steps = f" {done}/{total}" if total else ""
            print(f"{_ERASE_LINE}plait: {stage}{steps}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
