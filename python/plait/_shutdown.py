"""Stops the compiles of daemon threads when Python exits.

Left running, one would call into an interpreter, and use an LLVM, that are being torn down.
"""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_exiting = threading.Event()
_busy: list[threading.Thread] = []


def stop_if_exiting() -> None:
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit  # Ends a thread without a message.


@contextmanager
def delaying_exit() -> Iterator[None]:
    """Exit waits for this block, which should call `stop_if_exiting` often."""
    thread = threading.current_thread()
    _busy.append(thread)
    try:
        stop_if_exiting()
        yield
    finally:
        _busy.remove(thread)


@atexit.register
def _wait_for_compiles() -> None:
    _exiting.set()
    # After a fork, the list may name threads that exist only in the parent.
    while any(thread.is_alive() for thread in tuple(_busy)):
        time.sleep(0.001)
