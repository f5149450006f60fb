"""The provider's options and errors, and what a session holds: memory and threads."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import plait
import plait.ort
from support.graphs import build, normal
from support.platforms import Mock, on
from support.processes import printed
from support.provider import needs_provider, plain_options, with_plait
from support.small_models import appending, assert_mentions, assert_same, lookup, shift


def in_new_process(script, *arguments):
    start = f"""
        import sys; sys.path.append({str(Path(__file__).parents[1])!r})
        import os, numpy, onnxruntime
        from support.provider import *
    """
    return printed(textwrap.dedent(start) + textwrap.dedent(script), *arguments)


def test_a_build_without_the_headers_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr("plait.ort._provider._LIBRARY", tmp_path / "libplait_provider.so")
    with pytest.raises(plait.UnsupportedError, match=r"without ONNX Runtime's headers.*make"):
        plait.ort.provider_library()


@needs_provider
class TestOptions:
    @pytest.mark.parametrize(
        ("settings", "parts"),
        [
            ({"thread": 2}, ['no option "thread"', "threads, dims"]),
            ({"threads": "two"}, ['"threads" is "two"', "a whole number"]),
            ({"exact": "yes"}, ['"exact" is "yes"', "1 or 0"]),
            ({"dims": "n"}, ['"dims" is "n"', "batch=1"]),
            ({"hints": "m=3"}, ['the size "m"', "only n"]),
            ({"target": "abacus"}, ["abacus"]),
        ],
    )
    def test_a_bad_one_is_explained(self, settings, parts):
        with pytest.raises(Exception, match=parts[0]) as raised:
            with_plait(shift(), **settings)
        assert_mentions(raised.value, *parts)

    def test_a_pinned_size_is_the_only_one(self):
        session = with_plait(shift(), dims="n=2")
        assert_same(session.run(None, {"x": normal(2, 4)})[0], normal(2, 4) + 1)
        with pytest.raises(Exception, match="INVALID_ARGUMENT"):
            session.run(None, {"x": normal(3, 4)})

    def test_sessions_draw_the_same_numbers_only_with_a_seed(self):
        model = build("float[8] x", "y = RandomUniformLike(x)")

        def draws(**settings):
            sessions = [with_plait(model, **settings) for _ in range(2)]
            return {session.run(None, {"x": normal(8)})[0].tobytes() for session in sessions}

        assert (len(draws()), len(draws(seed=1))) == (2, 1)

    def test_only_a_file_is_cached_unless_asked(self, cache, save):
        def entries():
            return {file for file in cache.rglob("*") if file.is_file()}

        with_plait(shift(1))
        assert not entries()
        with_plait(shift(1), cache=1)
        asked = entries()
        with_plait(save(shift(2)))
        both = entries()
        with_plait(save(shift(2)))
        assert set() < asked < both == entries()


@needs_provider
class TestRuns:
    def test_a_bad_index_is_an_error_and_the_session_goes_on(self):
        session = with_plait(lookup())
        with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*Gather"):
            session.run(None, {"ids": np.array([2])})
        assert session.run(None, {"ids": np.array([1])})[0].tolist() == [20]

    def test_many_threads_run_one_session(self):
        session = with_plait(shift(width=4096), plain_options(threads=2))
        inputs = [normal(rows, 4096) for rows in range(1, 65)]
        with ThreadPoolExecutor(4) as threads:
            results = threads.map(lambda x: session.run(None, {"x": x})[0], inputs)
        for x, y in zip(inputs, results, strict=True):
            assert_same(y, x + 1)

    @pytest.mark.parametrize("body", ["y = Transpose(x)", "y = Neg(x)"])
    def test_an_output_may_be_bound_to_an_inputs_memory(self, body):
        session = with_plait(build("float[n, n] x", body))
        x = normal(40, 40)
        [expected] = session.run(None, {"x": x})
        value = onnxruntime.OrtValue.ortvalue_from_numpy(x)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", value)
        session.run_with_iobinding(binding)
        assert_same(x, expected)

    def test_a_cache_is_updated_in_place(self):
        session = with_plait(appending())
        past, new = normal(1, 2, 8, 64), normal(1, 2, 1, 64)
        expected = past.copy()
        expected[:, :, 5:6] = new
        binding = session.io_binding()
        for name, array in {"past": past, "new": new, "at": np.array([5])}.items():
            binding.bind_cpu_input(name, array)
        binding.bind_ortvalue_output("present", onnxruntime.OrtValue.ortvalue_from_numpy(past))
        session.run_with_iobinding(binding)
        assert_same(past, expected)


@needs_provider
@pytest.mark.parametrize(
    ("sessions", "asked", "has_strings", "started"),
    [(2, 0, False, 0), (1, 0, True, 0), (2, 2, False, 1), (1, 3, True, 2)],
)
def test_the_threads_that_plait_starts(save, sessions, asked, has_strings, started):
    script = """
        session = with_plait(sys.argv[1], plain_options(int(sys.argv[2])), threads=sys.argv[3])
        before = len(os.listdir("/proc/self/task"))
        y, _ = session.run(None, {"x": numpy.ones((512, 4096), "f4"), "n": numpy.array(1)})
        print(len(os.listdir("/proc/self/task")) - before, (y == -1).all())
    """
    body = f"y = Neg(x)  z = Cast<to = {8 if has_strings else 1}>(n)"
    path = save(build("float[rows, 4096] x, int64 n", body, "y, z"))
    assert in_new_process(script, path, sessions, asked) == [str(started), "True"]


@needs_provider
@on("emulated-cuda")
def test_a_part_on_a_gpu_has_its_tensors_on_the_host(target):
    session = with_plait(shift(), target=target)
    launches = Mock(target)["cuLaunchKernel"]
    assert_same(session.run(None, {"x": normal(3, 4)})[0], normal(3, 4) + 1)
    assert Mock(target)["cuLaunchKernel"] > launches


def chain(layers, width):
    weights = {f"w{n}": normal(width, width, seed=n) / width for n in range(layers)}
    body = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(layers))
    return build(f"float[n, {width}] x0", body, f"x{layers}", **weights)


@needs_provider
@pytest.mark.parametrize(("layers", "width"), [(1, 4096), (64, 512)])
def test_the_weights_are_held_once(save, layers, width):
    script = """
        import re
        def resident():
            return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        def used(model, width):
            session = with_plait(model)
            session.run(None, {"x0": numpy.ones((1, width), "f4")})
            return session
        small = used(sys.argv[1] + ".small", 8)  # This brings in the compiler's code.
        before = resident()
        large = used(sys.argv[1], int(sys.argv[2]))
        print(resident() - before)
    """
    path = save(chain(1, 8))
    path.rename(f"{path}.small")
    [grown] = in_new_process(script, save(chain(layers, width)), width)
    assert int(grown) == pytest.approx(layers * width * width * 4, rel=0.3)


@needs_provider
def test_the_library_can_be_unregistered_and_registered_again(save):
    script = """
        for _ in range(2):
            print(with_plait(sys.argv[1]).run(None, {"ids": numpy.array([1])})[0][0])
            onnxruntime.unregister_execution_provider_library("plait")
            print(len(devices()))
    """
    assert in_new_process(script, save(lookup())) == ["20.0", "0"] * 2
