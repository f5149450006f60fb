"""A process holds each prepared weight once, and for no longer than a program uses it."""

import ctypes
import gc
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.platforms import EMULATED, Mock, on

MB = 1 << 20
SIDE = 4096  # So a weight takes 64 MB.
PR_SET_THP_DISABLE = 41


@pytest.fixture(autouse=True)
def small_pages():
    """Or else each buffer of scratch that a variant touches would count as a whole huge page."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0
    yield
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)


def held():
    """The bytes of this process that no file backs."""
    gc.collect()
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def any_rank(w):
    """Each rank of its input needs a variant."""
    model = build("float[n] x", "y = MatMul(x, w)", w=w)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    return model


def assert_multiplies(program, x, w):
    np.testing.assert_allclose(program(x), x @ w, rtol=1e-3, atol=1e-2)


def of_rank(rank, side=SIDE):
    return normal(*[1] * (rank - 2), *[rank] * (rank > 1), side)


def test_nine_variants_have_one_copy(save):
    w = normal(SIDE, SIDE)
    program = plait.compile(save(any_rank(w)))
    assert_multiplies(program, of_rank(1), w)
    before = held()
    for rank in range(2, 10):
        assert_multiplies(program, of_rank(rank), w)
    assert program.compilations == 9
    assert held() - before < w.nbytes / 2


def test_so_have_programs_for_any_number_of_rows_or_threads(save):
    w = normal(SIDE, SIDE)
    path = save(build("float[rows, 4096] x", "y = MatMul(x, w)", w=w))
    programs = [plait.compile(path)]
    before = held()
    for rows, threads in [(1, 1), (2, 2), (7, 2), (16, 1), (96, 2)]:
        programs.append(plait.compile(path, dims={"rows": rows}, threads=threads))
        assert_multiplies(programs[-1], normal(rows, SIDE), w)
    assert held() - before < w.nbytes / 2


def test_a_weight_outlives_the_program_that_made_it_and_takes_no_others_with_it():
    common, own = normal(SIDE, 64), normal(SIDE, SIDE)

    def program_of(*weights):
        builder = plait.build.Builder()
        x = builder.input("x", "f32", [3, SIDE])
        results = {f"y{n}": x @ builder.constant(w, copy=False) for n, w in enumerate(weights)}
        return plait.compile(builder.finish(results))

    first, second = program_of(own, common), program_of(common)
    before = held()
    del first
    assert before - held() > 0.9 * own.nbytes
    assert_multiplies(second, normal(3, SIDE), common)


@pytest.mark.parametrize(
    "other",
    [
        "v = Transpose(w)",
        "v = Neg(w)",
        "v = Mul(w, three)",
        "v = Sub(two, w)",
        "v = Sub(w, two)",
        "v = Mul(nearly, two)",
    ],
)
def test_other_formulas_or_other_bytes_are_other_weights(other):
    w, x = normal(300, 300), normal(5, 300)
    nearly = w.copy()
    nearly[-1, -1] += 50
    constants = {"w": w, "nearly": nearly, "two": 2.0, "three": 3.0}
    models = [
        build("float[5, 300] x", f"{formula} y = MatMul(x, v)", **constants)
        for formula in ("v = Mul(w, two)", "v = Sub(w, three)", other)
    ]
    programs = [plait.compile(model) for model in models]
    for model, program in zip(models, programs, strict=True):
        np.testing.assert_allclose(program(x), plait.evaluate(model, {"x": x})["y"], atol=2e-3)


def test_a_table_that_needs_no_preparing_stays_in_a_file(save):
    table = normal(SIDE, SIDE)
    path = save(build("int64[n] ids", "y = Gather(table, ids)", table=table))
    before = held()
    program = plait.compile(path)
    path.write_bytes(b"")
    np.testing.assert_array_equal(program(np.array([7, SIDE - 1])), table[[7, -1]])
    assert held() - before < table.nbytes / 2


def test_the_cache_a_pickle_and_a_library_each_store_one_copy(save, cache, tmp_path):
    w = normal(1024, 1024)
    path = save(any_rank(w))
    program = plait.compile(path)
    for rank in (1, 2, 3):
        program(of_rank(rank, 1024))
    stored, library = pickle.dumps(program), program.save(tmp_path / "model.so")[0]
    assert sum(file.stat().st_size for file in cache.iterdir()) < 1.5 * w.nbytes
    assert len(stored) < 2.5 * w.nbytes  # It has the model too.
    assert library.stat().st_size < 1.5 * w.nbytes
    del program
    again = plait.compile(path)
    for program in (again, pickle.loads(stored), plait.load(library)):
        for rank in (3, 2, 1):
            assert_multiplies(program, of_rank(rank, 1024), w)
    assert again.cache_hits == 3


def test_a_cached_variant_whose_weights_were_evicted_is_compiled_again(save, cache):
    w = normal(256, 256)
    path = save(any_rank(w))
    program = plait.compile(path)
    for rank in (2, 3):
        program(of_rank(rank, 256))
    del program
    max(cache.iterdir(), key=lambda file: file.stat().st_size).unlink()
    for hits in (0, 1):
        program = plait.compile(path)
        assert_multiplies(program, of_rank(3, 256), w)
        assert program.cache_hits == hits


@on(*EMULATED)
def test_a_gpu_has_one_copy_too(target):
    w, mock = normal(512, 512), Mock(target)
    program = plait.compile(any_rank(w), target)
    assert_multiplies(program, of_rank(2, 512), w)
    before = mock["bytes"]
    other = plait.compile(any_rank(w), target)
    for rank in (3, 4):
        assert_multiplies(program, of_rank(rank, 512), w)
    assert_multiplies(other, of_rank(2, 512), w)
    assert mock["bytes"] - before < w.nbytes / 2
    del program
    assert_multiplies(other, of_rank(2, 512), w)
    del other
    gc.collect()
    assert before - mock["bytes"] > w.nbytes / 2
