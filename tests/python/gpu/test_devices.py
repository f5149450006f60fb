"""Programs on every kind of device: what they compute, and how they fail."""

import functools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.platforms import BUILD, EMULATED, POCL, REAL, on

EVERYWHERE = (*POCL, "oclgrind", *EMULATED, *REAL)
W = normal(8, 5)


def lookup_model():
    """An index is checked, and then the largest one found becomes a size."""
    return build(
        "float[n, 8] x, int64[k] ids, int64[n] counts",
        """rows = Gather(x, ids)  y = MatMul(rows, w)
           picked = Gather(counts, ids)  most = ReduceMax(picked)  z = ConstantOfShape(most)""",
        "y, z",
        w=W,
    )


@functools.cache
def lookup(target):
    return plait.compile(lookup_model(), target)


def lookup_feeds(n, ids, seed=0):
    return {"x": normal(n, 8, seed=seed), "ids": np.array(ids, np.int64), "counts": np.arange(n)}


def assert_looks_up(program, feeds):
    ids = feeds["ids"]
    assert_results(program, feeds, feeds["x"][ids] @ W, np.zeros(feeds["counts"][ids].max()))


@on(*EVERYWHERE)
def test_one_program_serves_every_size(target):
    for n, ids in [(4, [1, 0, 3]), (1, [0]), (9, [8, -1, 2, 2, 5])]:
        assert_looks_up(lookup(target), lookup_feeds(n, ids))
    assert lookup(target).compilations == 1


@on(*EVERYWHERE)
def test_a_failed_check_is_the_same_error_as_on_the_cpu(target):
    feeds = lookup_feeds(4, [1, 9])
    # Were the size trusted after the failure, there would be no memory for that output.
    feeds["counts"][0] = 2**39
    with pytest.raises(plait.InputError) as on_cpu:
        lookup("cpu").run(feeds)
    with pytest.raises(plait.InputError) as on_device:
        lookup(target).run(feeds)
    assert str(on_device.value) == str(on_cpu.value)
    assert_looks_up(lookup(target), lookup_feeds(4, [1, 2]))


@on(*EVERYWHERE)
def test_a_wrong_shape_is_an_input_error(target):
    with pytest.raises(plait.InputError, match=r"f32\[n, 8\]"):
        lookup(target).run(lookup_feeds(4, [1]) | {"x": normal(4, 7)})


@on(*EVERYWHERE)
def test_profile_times_each_kernel(target):
    seconds = lookup(target).profile(lookup_feeds(4, [1, 0, 3]))
    assert len(seconds) == len(lookup(target).kernels)
    assert all(time > 0 for time in seconds)


@on("oclgrind", "emulated-cuda", *REAL)
def test_check_sees_what_each_kernel_wrote(target):
    results = plait.check(lookup_model(), lookup_feeds(4, [1, 0, 3]), target=target)
    assert {"y", "z"} < {result.tensor for result in results}
    assert all(result.matches for result in results)


@on(*POCL, *EMULATED, *REAL)
def test_threads_share_a_program(target):
    program = lookup(target)

    def work(seed):
        for _ in range(4):
            assert_looks_up(program, lookup_feeds(4, [seed % 4, 0, 3], seed))
        if seed % 2:
            with pytest.raises(plait.InputError, match=f"index {10 + seed} "):
                program.run(lookup_feeds(4, [0, 10 + seed, 1]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


@on(*POCL, *EMULATED, *REAL)
def test_running_out_of_memory_leaves_the_program_usable(target):
    feeds = lookup_feeds(4, [1, 0, 3])
    feeds["counts"][0] = 2**39
    with pytest.raises(plait.DeviceError, match="out of memory"):
        lookup(target).run(feeds)
    assert_looks_up(lookup(target), lookup_feeds(4, [1, 0, 3]))


@on("oclgrind", "emulated-cuda", *REAL)
def test_a_loop_stacks_slices_of_any_size(target):
    model = build(
        "int64 trips, float[n] x",
        """y, stack = Loop<
               body = step (int64 i, bool go, float[n] s) => (bool on, float[n] t, float[n] u) {
                   on = Identity(go)  t = Add(s, x)  u = Mul(t, t)
               }>(trips, "", x)""",
        "y, stack",
    )
    program = plait.compile(model, target)
    for trips, n in [(9, 7), (2, 8), (3, 0)]:
        x = normal(n)
        sums = np.arange(2, trips + 2)[:, None] * x
        assert_results(program, {"trips": np.int64(trips), "x": x}, sums[-1], sums**2)


@on("emulated-cuda", "cuda")
def test_the_onnx_backend_has_the_device(target):
    prepared = plait.backend.prepare(build("float[n] x", "y = Neg(x)"), "CUDA:0")
    assert "__global__" in prepared.program.kernels[0].source
    np.testing.assert_array_equal(prepared.run([normal(5)])[0], -normal(5))


def test_the_runtime_needs_no_cpp_library(tmp_path):
    objects = list(BUILD.glob("CMakeFiles/plait_runtime.dir/src/runtime/*.o"))
    assert objects
    subprocess.run(
        ["cc", "-shared", "-Wl,--no-undefined", *objects, "-o", tmp_path / "r.so"], check=True
    )


def test_a_named_architecture_compiles_without_its_device():
    # No machine has so many devices.
    for target, word in [("cuda:sm_80@63", "__global__"), ("opencl:pvc@63", "__kernel")]:
        program = plait.compile(lookup_model(), target)
        assert all(word in k.source and k.name in k.source for k in program.kernels)
        with pytest.raises(plait.DeviceError, match=f"{target} cannot run here"):
            program.run(lookup_feeds(4, [1]))


@pytest.mark.parametrize("target", ["cuda@63", "hip@63", "opencl@63"])
def test_a_missing_device_is_a_device_error(target):
    with pytest.raises(plait.DeviceError, match=f"{target} cannot run here: .+"):
        plait.compile(lookup_model(), target)


@pytest.mark.parametrize("target", ["cuda@", "cuda@-1", "hip@first", "opencl:pvc@1@2", "cuda:sm_9"])
def test_a_malformed_target_is_an_input_error(target):
    with pytest.raises(plait.InputError, match="target"):
        plait.compile(lookup_model(), target)


def test_a_type_that_the_device_lacks_is_a_device_error():
    with pytest.raises(plait.DeviceError, match="f64"):
        plait.compile(build("double[n] x", "y = Mul(x, x)"), "opencl:dg2")


def test_precision_is_an_option(command, save):
    model = build("float[n, 64] x", "y = MatMul(x, w)", w=normal(64, 64))
    assert "f16" in plait.explain(model, "optimized", target="cuda:sm_80", precision="f16")
    assert "f16" not in plait.explain(model, "optimized", target="cuda:sm_80")
    arguments = ("explain", save(model), "--target", "cuda:sm_80", "--stage", "optimized")
    assert "bf16" in command(*arguments, "--precision", "bf16").stdout
    assert "tf32, f16 or bf16" in command(*arguments, "--precision", "f8", status=1).stderr


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("cpu", "model.ll"),
        ("cuda:sm_90", "model.cu"),
        ("hip:gfx942", "model.hip"),
        ("opencl:pvc", "model.cl"),
    ],
)
def test_emit_writes_what_explain_prints(command, save, tmp_path, target, name):
    options = (save(lookup_model()), "--target", target)
    written = command("compile", *options, "--emit", "out/code").stdout.split()
    assert written == [f"out/code/{name}", *([] if target == "cpu" else ["out/code/host.ll"])]
    source = (tmp_path / written[0]).read_text()
    assert source.strip() == command("explain", *options, "--stage", "source").stdout.strip()
    assert "plait_main_kernel0" in source


def test_emit_says_why_it_cannot_write(command, save):
    path = save(lookup_model())
    assert "cannot make the folder" in command("compile", path, "--emit", path, status=1).stderr


@on("pocl", *EMULATED)
def test_targets_lists_the_devices(target):
    targets = {info.name: info for info in plait.targets()}
    assert targets[target].runs and targets[target].description
    assert all(info.runs or info.reason for info in targets.values())
    if target != "opencl":
        runnable = {name for name, info in targets.items() if info.runs and name.startswith(target)}
        expected = {"cuda": "@1 @2 :sm_75 :sm_80 :sm_86 :sm_89 :sm_90", "hip": "@1 :gfx90a"}[target]
        assert runnable == {target, *(target + suffix for suffix in expected.split())}
