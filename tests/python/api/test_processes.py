"""Programs among threads and processes: the GIL, pickle and fork."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import plait
from support.platforms import on
from support.processes import PACKAGE, assert_holds_in_a_child, through_pickle
from support.small_models import X, assert_same, parse, shift, summing

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickled_program_is_not_compiled_again(protocol):
    program = plait.compile(shift(2), threads=3, dims={"n": 2})
    copy = through_pickle(program, protocol)
    assert (copy.compilations, copy.threads, copy.target) == (0, 3, "cpu")
    assert (copy.inputs, copy.outputs) == (program.inputs, program.outputs)
    assert copy.kernels == program.kernels
    assert_same(through_pickle(copy, protocol)(X), X + 2)


def test_its_bytes_can_travel_out_of_band():
    buffers = []
    stream = pickle.dumps(plait.compile(shift()), 5, buffer_callback=buffers.append)
    assert len(stream) < 100
    assert_same(pickle.loads(stream, buffers=buffers)(X), X + 1)


def test_another_process_needs_no_file_for_its_variants_or_for_new_ones(save):
    path = save(summing())
    program = plait.compile(path)
    program(X, np.array([0]))
    path.unlink()
    script = """if True:
        import pickle, sys, numpy
        program, x = pickle.load(sys.stdin.buffer)
        for axis in (0, 1):
            print(program(x, numpy.array([axis])).tolist(), program.compilations)"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((program, X)),
        env=os.environ | {"PYTHONPATH": str(PACKAGE.parent)},
    )
    assert printed.decode().splitlines() == ["[[4.0, 6.0, 8.0, 10.0]] 0", "[[6.0], [22.0]] 1"]


def test_kernels_and_random_sequences_pickle():
    kernel = plait.parse("kernel k(x: f32[n]) -> (y) { t[i] = x[i] + 1.0\n y[i] = t[i] * 2.0 }")
    copy = through_pickle(plait.compile(kernel, extra_outputs=["t"]))
    assert_same(copy.run({"x": X[0]})["t"], X[0] + 1)

    noisy = plait.compile(parse("r (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }"))
    noisy(X[0])
    assert_same(through_pickle(noisy)(X[0]), noisy(X[0]))


def test_a_pickle_of_the_first_version_from_another_build_is_compiled_again():
    """The file is `shift(2)` with 3 threads and n = 2. It must never be made anew."""
    program = pickle.loads((Path(__file__).parents[1] / "stored/version_1.pickle").read_bytes())
    assert (program.compilations, program.threads, program.inputs[0].shape) == (1, 3, (2, 4))
    assert_same(program(X), X + 2)


def test_damaged_bytes_are_refused():
    restore, (whole,) = plait.compile(shift()).__reduce_ex__(4)
    for damaged, reason in [
        (b"something else", "not a stored program"),
        (whole[:-1], "damaged"),
        (whole[:70] + b"?" + whole[71:], "damaged"),
        (whole[:8] + b"\x09" + whole[9:], "version 9"),
    ]:
        with pytest.raises(plait.ModelError, match=reason):
            restore(damaged)


@on("pocl", "oclgrind", "emulated-cuda", "cuda")
def test_a_program_for_a_gpu_pickles_but_refuses_a_fork(target):
    program, x = plait.compile(shift(2, width=256), target), np.ones((2, 256), np.float32)
    copy = through_pickle(program)
    assert copy.compilations == 0
    assert_same(copy(x), x + 2)

    def is_refused():
        with pytest.raises(plait.DeviceError, match="after a fork"):
            program(x)

    assert_holds_in_a_child(is_refused)


@pytest.mark.filterwarnings("ignore::plait.SimulatedWarning")
def test_a_program_for_trainium_pickles():
    copy, x = through_pickle(plait.compile(shift(2, 256), "nki")), np.ones((2, 256), np.float32)
    assert copy.compilations == 0
    assert_same(copy(x), x + 2)


def test_a_run_releases_the_gil():
    """Its loop ends only when another thread has changed an input."""
    model = parse("""
        wait (float[1] flag, bool go) => (float[1] y) {
            y = Loop("", go, flag) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
                w = Add(v, flag)
                zero = Constant <value = float[1] {0}> ()
                same = Equal(w, zero)
                d = Squeeze(same)
            }>
        }""")
    program, flag = plait.compile(model, threads=1), np.zeros(1, np.float32)

    def ends():
        threading.Timer(0.05, flag.fill, [1]).start()
        assert program(flag, np.array(True))[0] > 0

    assert_holds_in_a_child(ends)


def test_a_child_runs_a_program_that_other_threads_were_running():
    program, x = plait.compile(shift(width=1 << 16), threads=2), np.ones((8, 1 << 16), np.float32)
    special, axes, done = plait.compile(summing()), np.array([0]), threading.Event()

    def both():
        assert_same(program(x), x + 1)
        assert_same(special(X, axes), X.sum(0, keepdims=True))

    def keep_running():
        while not done.is_set():
            both()

    both()
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(keep_running)
        try:
            for _ in range(5):
                assert_holds_in_a_child(both)
        finally:
            done.set()
        running.result()


@pytest.mark.parametrize("stage", ["fusing", "generating code"])
def test_a_child_compiles_the_variant_that_another_thread_was_compiling(stage):
    parent, paused, forked = os.getpid(), threading.Event(), threading.Event()

    def pause(now, *_):
        if now == stage and os.getpid() == parent:
            paused.set()
            forked.wait()

    program = plait.compile(summing(), progress=pause)

    def call():
        assert_same(program(X, np.array([1])), X.sum(1, keepdims=True))

    with ThreadPoolExecutor(1) as threads:
        compiling = threads.submit(call)
        paused.wait()
        try:
            assert_holds_in_a_child(call)
        finally:
            forked.set()
        compiling.result()
