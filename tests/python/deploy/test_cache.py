"""The compile cache: what it serves, what it must not, and a folder that goes wrong."""

import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import plait
import plait.backend
import plait.ort
from support.processes import PACKAGE
from support.small_models import X, assert_same, lookup, parse, scale, shift, summing


def entries(cache):
    return sorted(cache.glob("*.plait-cache"))


def cached(model, **options):
    return plait.compile(model, **{"cache": True} | options)


def is_hit(model, **options):
    return cached(model, **options).cache_hits == 1


def kernel(factor):
    return plait.parse(f"kernel k(x: f32[n]) -> (y) {{ y[i] = x[i] * {factor} }}")


def built(offset):
    builder = plait.Builder()
    x = builder.input("x", "f32", ["n", 4096])
    builder.output("y", x + builder.constant(np.full(4096, offset, np.float32)))
    return builder.finish()


def test_a_hit_compiles_nothing_and_is_the_same_program(cache, save):
    first = plait.compile(save(lookup()))
    stages = []
    second = cached(lookup(), progress=lambda stage, *_: stages.append(stage))
    assert (first.cache_hits, second.cache_hits, stages) == (0, 1, ["reading"])
    assert (second.inputs, second.outputs) == (first.inputs, first.outputs)
    assert second.kernels == first.kernels
    assert_same(second(np.array([1, 0])), np.array([20, 10], np.float32))
    with pytest.raises(plait.InputError, match="7"):
        second(np.array([7]))


def test_weights_given_in_memory_reach_the_disk_only_if_asked(cache):
    data = shift().SerializeToString()
    for model in (data, shift(), built(1), plait.parse(built(1).to_text())):
        plait.compile(model)
    plait.backend.prepare(shift())
    plait.ort.InferenceSession(data)
    plait.compile(summing())(X, np.array([0]))
    assert not cache.exists()

    plait.compile(data, cache=True)
    plait.backend.prepare(shift(2), cache=True)
    options = plait.ort.SessionOptions()
    options.add_session_config_entry("plait.cache", "1")
    plait.ort.InferenceSession(shift(3).SerializeToString(), options)
    assert len(entries(cache)) == 3


def test_a_kernel_without_constants_is_cached_unasked(cache):
    assert [plait.compile(kernel(2.0)).cache_hits for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("in_file", "asked", "count"),
    [(False, None, 0), (False, True, 1), (True, None, 1), (True, False, 0)],
)
def test_a_pickle_remembers_whether_to_cache(cache, save, in_file, asked, count):
    stored = pickle.dumps(plait.compile(save(summing()) if in_file else summing(), cache=asked))
    shutil.rmtree(cache, ignore_errors=True)
    pickle.loads(stored)(X, np.array([0]))
    assert len(entries(cache)) == count


def test_a_pickle_of_version_1_does_not_put_its_model_on_disk(cache):
    program = pickle.loads((Path(__file__).parents[1] / "stored/version_1.pickle").read_bytes())
    assert (program.compilations, entries(cache)) == (1, [])


def test_weights_are_mapped_and_outlive_their_file(cache):
    cached(shift(width=4096))
    program = cached(shift(width=4096))
    assert str(entries(cache)[0]) in Path("/proc/self/maps").read_text()
    shutil.rmtree(cache)
    assert_same(program(np.zeros((1, 4096), np.float32)), np.ones((1, 4096), np.float32))


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 3},
        {"dims": {"n": 2}},
        {"exact": True},
        {"seed": 1},
        {"deterministic": False},
        {"precision": "f16"},
        {"extra_outputs": ["x"]},
        {"target": "cpu:x86-64-v3"},
        {"target": "cuda:sm_80"},
        {"target": "nki"},
    ],
    ids=str,
)
def test_each_option_is_in_the_key(cache, options):
    options = {"threads": 1} | options
    first = cached(shift(), threads=1)
    other, again = (cached(shift(), **options) for _ in range(2))
    assert (first.cache_hits, other.cache_hits, again.cache_hits) == (0, 0, 1)
    assert again.kernels == other.kernels


@pytest.mark.parametrize("external", [False, True])
def test_a_file_that_changes_but_keeps_its_size_and_time_is_compiled_again(
    cache, tmp_path, external
):
    path = tmp_path / "model.onnx"
    onnx.save(shift(3), path, save_as_external_data=external, location="data", size_threshold=0)
    assert [is_hit(path), is_hit(path)] == [False, True]
    holder = tmp_path / "data" if external else path
    before = holder.stat()
    holder.write_bytes(
        holder.read_bytes().replace(np.float32(3).tobytes(), np.float32(5).tobytes())
    )
    os.utime(holder, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same(plait.compile(path)(X), X + 5)


def test_a_file_that_changes_during_the_compile_is_not_stored(cache, save):
    path = save(shift(3))

    def overwrite(stage, *_):
        if stage == "fusing":
            with path.open("r+b") as file:
                file.write(shift(5).SerializeToString())

    plait.compile(path, progress=overwrite)
    assert_same(cached(shift(3))(X), X + 3)


def test_kernels_and_built_graphs_are_told_apart_by_their_constants(cache):
    for make in (kernel, built):
        assert [is_hit(make(value)) for value in (2.0, 3.0, 2.0)] == [False, False, True]


def test_variants_are_cached(cache):
    for hits in (0, 2):
        program = cached(summing())
        for axis in (0, 1):
            assert_same(program(X, np.array([axis])), X.sum(axis, keepdims=True))
        assert (program.compilations, program.cache_hits) == (2, hits)


def test_a_cached_variant_whose_guard_fails_is_passed_over(cache):
    model = parse("squeeze (float[a, b] x) => (float[] y) { y = Squeeze(x) }")
    for x in (X, X[:1], X[:, :1], X[:1], X):
        assert_same(cached(model)(x), x.squeeze())
    assert len(entries(cache)) == 3


def test_damage_anywhere_in_an_entry_is_repaired(cache):
    model, x = shift(width=4096), np.zeros((1, 4096), np.float32)
    cached(shift(7, width=4096))
    [other] = entries(cache)
    cached(model)
    [entry] = set(entries(cache)) - {other}
    whole = entry.read_bytes()
    places = [0, 8, 16, 24, 40, 1000, 17000, len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    for damaged in [*flipped, b"", whole[:20], whole[:-1], whole + b"\0", other.read_bytes()]:
        entry.write_bytes(damaged)
        program = cached(model)
        assert program.cache_hits == 0
        assert_same(program(x), x + 1)
        assert entry.read_bytes() == whole


def modes(*paths):
    return [path.stat().st_mode & 0o7777 for path in paths]


@pytest.mark.parametrize("is_default", [False, True])
def test_the_folder_and_its_entries_become_private(cache, monkeypatch, is_default):
    if is_default:
        monkeypatch.delenv("PLAIT_CACHE_DIR")
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        cache /= "plait"
        (cache / "bench").mkdir(parents=True)
    cache.mkdir(exist_ok=True)
    cache.chmod(0o755)
    (cache / "older.plait-cache").touch()
    (cache / "older.plait-cache").chmod(0o644)
    cached(shift())
    assert modes(cache, *entries(cache)) == [0o700, 0o600, 0o600]


@pytest.mark.parametrize(("mode", "others"), [(0o755, ["notes"]), (0o1777, [])])
def test_a_folder_with_other_uses_keeps_its_mode(cache, mode, others):
    cache.mkdir()
    cache.chmod(mode)
    for name in others:
        (cache / name).touch()
    cached(shift())
    assert modes(cache, *entries(cache)) == [mode, 0o600]


def test_an_entry_that_others_could_write_is_not_trusted(cache):
    cached(shift())
    assert cache.stat().st_mode & 0o077 == 0
    entries(cache)[0].chmod(0o666)
    assert [is_hit(shift()), is_hit(shift())] == [False, True]


def test_the_least_recently_used_go_first_and_other_files_never(cache, monkeypatch):
    models = [shift(n, width=1 << 15) for n in (1, 2, 3)]
    monkeypatch.setenv("PLAIT_CACHE_SIZE", "300K")
    assert [is_hit(models[n]) for n in (0, 1, 0)] == [False, False, True]
    (cache / "notes").write_bytes(bytes(1 << 20))
    assert [is_hit(models[n]) for n in (2, 0, 2, 1)] == [False, True, True, False]
    kept = entries(cache)
    assert sum(entry.stat().st_size for entry in kept) <= 300 << 10
    cached(shift(width=1 << 17))
    assert sorted(cache.iterdir()) == sorted([*kept, cache / "notes"])

    monkeypatch.setenv("PLAIT_CACHE_SIZE", "plenty")
    with pytest.raises(plait.InputError, match='PLAIT_CACHE_SIZE is "plenty"'):
        cached(shift())


def test_a_folder_that_cannot_be_written_is_no_failure(cache, save):
    cache.write_text("in the way")
    assert_same(cached(shift())(X), X + 1)
    cache.unlink()
    line = ["prlimit", "--fsize=1000", PACKAGE / "bin/plait", "run", save(shift())]
    subprocess.run(line, check=True, capture_output=True)
    assert list(cache.iterdir()) == []


def test_it_can_be_skipped_and_moved(cache, command, save, monkeypatch, tmp_path):
    path = save(scale())
    plait.compile(path, cache=False)
    command("run", path, "--no-cache")
    assert not cache.exists()
    assert "compiled in" in command("run", path).stdout
    assert "taken from the cache in" in command("run", path).stdout
    assert [is_hit(path), is_hit(path, cache=False)] == [True, False]

    monkeypatch.delenv("PLAIT_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    plait.compile(path)
    assert len(entries(tmp_path / "xdg/plait")) == 1


def test_processes_share_it_at_once(cache, save, tmp_path):
    np.save(tmp_path / "x.npy", X)
    line = [PACKAGE / "bin/plait", "run", save(shift()), "--input", "x=x.npy", "-o"]
    running = [
        subprocess.Popen([*line, f"{n}.npz"], cwd=tmp_path, stdout=subprocess.DEVNULL)
        for n in range(6)
    ]
    assert [process.wait() for process in running] == [0] * 6
    for n in range(6):
        assert_same(np.load(tmp_path / f"{n}.npz")["y"], X + 1)
    assert len(list(cache.iterdir())) == 1
    assert is_hit(shift())


def test_what_was_compiled_on_trust_is_not_served_without_it(cache, command, tmp_path):
    (tmp_path / "k.plait").write_text(
        "kernel k(x: f32[4], at: i64[n]) -> (y) { y[i] = x[unchecked(at[i])] }"
    )
    np.save(tmp_path / "at.npy", [9])
    command("run", "k.plait", "--trusted")
    assert "9" in command("run", "k.plait", "--input", "at=at.npy", status=1).stderr
    assert len(entries(cache)) == 2
