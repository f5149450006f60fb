"""The seeds of sessions. They are applied at run time, so all seeds share one compilation."""

import operator
import os
import secrets
import weakref

from plait import _native
from plait._program import Program

seed: int | None = None
_unseeded: weakref.WeakSet[Program] = weakref.WeakSet()


def set_seed(value: int, /) -> None:
    """For the random operators of sessions that are created from now on."""
    global seed
    seed = operator.index(value) % 2**64


def apply_seed(program: Program, chosen: int | None) -> None:
    """Without one, the program draws numbers of its own, here and in each forked process."""
    _native.set_salt(program._native, secrets.randbits(64) if chosen is None else chosen)
    if chosen is None:
        _unseeded.add(program)


def _reseed_in_child() -> None:
    for program in list(_unseeded):
        apply_seed(program, None)


os.register_at_fork(after_in_child=_reseed_in_child)
