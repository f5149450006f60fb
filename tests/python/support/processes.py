"""Taking plait, and its programs, to other processes."""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import plait

PACKAGE = Path(plait.__file__).parent


def through_pickle(program, protocol=pickle.HIGHEST_PROTOCOL):
    return pickle.loads(pickle.dumps(program, protocol))


def assert_holds_in_a_child(work):
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(120)  # A child that hangs is ended.
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def printed(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    settings = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    return subprocess.check_output(command, env=settings, text=True).split()
