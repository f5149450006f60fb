"""Ctrl-C during long work. Left alone, most of this work would take hours."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import plait
from support.platforms import on
from support.processes import PACKAGE, assert_holds_in_a_child
from support.small_models import X, assert_same, parse, summing

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")

PAIRS = "kernel pairs(x: f32[n]) -> (y) { y[i] = sum(j, abs(x[i] - x[j])) }"
FEW, MANY = np.float32([1, 2, 4]), np.zeros(4_000_000, np.float32)


def looping(step="Add(v, x)"):
    return parse(f"""
        repeat (float[n] x, int64 trips) => (float[n] y) {{
            y = Loop(trips, "", x)
            <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {{
                w = {step}
                d = Identity(c)
            }}>
        }}""")


@contextmanager
def stopped_by_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        yield


def assert_stops_and_still_works(run, endless, brief, expected):
    def check():
        with stopped_by_ctrl_c():
            run(*endless)
        assert_same(run(*brief), expected)

    assert_holds_in_a_child(check)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_long_kernel_stops(threads):
    program = plait.compile(plait.parse(PAIRS), threads=threads)
    assert len(program.kernels) == 1
    assert_stops_and_still_works(program, [MANY], [FEW], np.float32([4, 3, 5]))


@pytest.mark.parametrize(("step", "factor"), [("Add(v, x)", 3), ("Identity(v)", 1)])
def test_a_long_loop_stops(step, factor):
    program = plait.compile(looping(step))
    assert_stops_and_still_works(program, [FEW, np.array(2**46)], [FEW, np.array(2)], FEW * factor)


@on("pocl")
def test_a_long_loop_on_a_device_stops(target):
    program = plait.compile(looping(), target)
    assert_same(program(FEW, np.array(2)), FEW * 3)
    previous = signal.getsignal(signal.SIGINT)
    try:
        with stopped_by_ctrl_c():
            program(FEW, np.array(2**46))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_same(program(FEW, np.array(2)), FEW * 3)


def test_a_library_stops(tmp_path):
    plait.compile(plait.parse(PAIRS)).save(tmp_path / "pairs.so")
    program = plait.load(tmp_path / "pairs.so", threads=2)
    assert_stops_and_still_works(program, [MANY], [FEW], np.float32([4, 3, 5]))


def test_the_evaluator_stops():
    def check():
        with stopped_by_ctrl_c():
            plait.evaluate(plait.parse(PAIRS), {"x": MANY})
        with stopped_by_ctrl_c():
            plait.evaluate(looping(), {"x": FEW, "trips": np.array(2**46)})

    assert_holds_in_a_child(check)


def test_a_handler_that_returns_lets_the_run_go_on():
    """The handler runs the same program, then changes an input so that the loop ends."""
    model = parse("""
        wait (float[1] flag, bool go) => (float[1] y) {
            y = Loop("", go, flag) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
                w = Add(v, flag)
                zero = Constant <value = float[1] {0}> ()
                same = Equal(w, zero)
                d = Squeeze(same)
            }>
        }""")
    program, flag, go = plait.compile(model), np.zeros(1, np.float32), np.array(True)

    def check():
        signal.signal(signal.SIGUSR1, lambda *_: flag.fill(program(np.float32([2]), go)[0]))
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
        assert program(flag, go)[0] >= 4

    assert_holds_in_a_child(check)


def test_a_compile_stops_in_the_middle_of_a_stage():
    steps = "\n".join(f"t{n + 1} = Softmax(t{n})" for n in range(10_000))
    model = parse(f"chain (float[n] t0) => (float[n] t10000) {{ {steps} }}")
    handled = []

    def stop_at_the_third_since_a_report(*_):
        handled.append(True)
        if len(handled) == 3:
            raise KeyboardInterrupt

    def report(*_):
        handled.clear()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)

    def check():
        signal.signal(signal.SIGVTALRM, stop_at_the_third_since_a_report)
        with pytest.raises(KeyboardInterrupt):
            plait.compile(model, progress=report)

    assert_holds_in_a_child(check)


def test_a_wait_for_the_compile_of_another_thread_stops():
    paused, resumed = threading.Event(), threading.Event()

    def pause(stage, *_):
        if stage == "fusing":
            paused.set()
            resumed.wait()

    def check():
        program = plait.compile(summing(), progress=pause)
        with ThreadPoolExecutor(1) as threads:
            other = threads.submit(program, X, np.array([1]))
            paused.wait()
            with stopped_by_ctrl_c():
                program(X, np.array([0]))
            resumed.set()
            assert_same(other.result(), X.sum(1, keepdims=True))
        assert_same(program(X, np.array([0])), X.sum(0, keepdims=True))

    assert_holds_in_a_child(check)


def test_the_command_ends_by_the_signal(tmp_path):
    (tmp_path / "pairs.plait").write_text(PAIRS)
    np.save(tmp_path / "x.npy", MANY)
    with subprocess.Popen(
        [PACKAGE / "bin/plait", "run", "pairs.plait", "--input", "x=x.npy", "--threads", "1"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
