"""How plait uses CUDA and HIP, seen by mocks of their libraries."""

import functools
import gc
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.platforms import CACHE, EMULATED, MOCKS, Mock, in_new_process, on

STAGES = 5
OUT_OF_MEMORY, UNKNOWN = 2, 999
W = normal(3, 3)
# Each layer is a launch of its own.
LAYERS = " ".join(f"t{n} = MatMul(x{n}, w) x{n + 1} = Abs(t{n})" for n in range(STAGES))


def chain_model():
    return build("float[n, 3] x0", LAYERS, f"x{STAGES}", w=W)


@functools.cache
def chain(target):
    return plait.compile(chain_model(), target)


def assert_chains(program, n, seed=0, place=lambda x: x):
    x = normal(n, 3, seed=seed)
    y = program(place(x))
    for _ in range(STAGES):
        x = np.abs(x @ W)
    np.testing.assert_allclose(np.asarray(y), x, rtol=1e-4, atol=1e-4)
    return y


def calls_during(mock, names, work):
    before = [mock[name] for name in names]
    work()
    return [mock[name] - count for name, count in zip(names, before, strict=True)]


@on("emulated-cuda")
def test_a_repeated_shape_is_one_graph_launch(target):
    mock, program = Mock(target), chain(target)
    names = ["cuLaunchKernel", "cuGraphInstantiateWithFlags", "cuGraphLaunch"]
    launches, *graphs = calls_during(mock, names, lambda: assert_chains(program, 7))
    assert launches >= STAGES and graphs == [0, 0]
    assert calls_during(mock, names, lambda: assert_chains(program, 7, 1)) == [0, 1, 1]
    assert calls_during(mock, names, lambda: assert_chains(program, 8)) == [launches, 0, 0]

    names += ["cuMemAlloc_v2", "cuGraphExecKernelNodeSetParams_v2", "cuStreamSynchronize"]
    assert calls_during(mock, names, lambda: assert_chains(program, 7, 2)) == [0, 0, 1, 0, 0, 1]


@on("emulated-cuda")
def test_a_graph_follows_the_callers_pointers(target):
    mock, kept = Mock(target), []

    def place(x):
        kept.append(plait.to_device(x))
        return kept[-1]

    def run():
        kept.extend([assert_chains(chain(target), 9, seed, place) for seed in range(5)])

    made, launched = calls_during(mock, ["cuGraphInstantiateWithFlags", "cuGraphLaunch"], run)
    assert (made, launched) == (1, 4)


@on("emulated-cuda")
def test_graphs_are_few_and_optional(target):
    mock = Mock(target)
    for n in range(20, 60):
        assert_chains(chain(target), n)
        assert_chains(chain(target), n)
    assert mock["graph instance"] <= 32 + 16  # Other programs have some.
    mock.inject("cuGraphInstantiateWithFlags", OUT_OF_MEMORY)
    for seed in range(4):
        assert_chains(chain(target), 61, seed)


@on("emulated-cuda")
def test_a_graph_ends_at_a_size_read(target):
    body = f"""{LAYERS} sum = ReduceSum(x{STAGES}) flat = Reshape(sum, one)
               size = Cast<to = 7>(flat) y = ConstantOfShape(size)"""
    shift = np.roll(np.eye(3, dtype=np.float32), 1, 0)
    program = plait.compile(build("float[4, 3] x0", body, one=[1], w=shift), target)

    def run():
        for ones in (2, 5, 5, 1, 9):
            x = (np.arange(12) < ones).astype(np.float32).reshape(4, 3)
            assert program(x).shape == (ones,)

    assert calls_during(Mock(target), ["cuGraphLaunch"], run) == [4]


@on(*EMULATED)
def test_each_device_is_used_by_its_number(target):
    mock = Mock(target)
    contexts = mock["contexts"]
    # The third of NVIDIA's is newer than its compiler.
    for ordinal in range(1, 3 if target == "cuda" else 2):
        name = f"{target}@{ordinal}"
        program = plait.compile(build("float[n] x", "y = Neg(x)"), name)
        y = program(plait.to_device(normal(5), name))
        assert y.device == name
        np.testing.assert_array_equal(y.numpy(), -normal(5))
    assert mock["contexts"] == contexts
    with pytest.raises(plait.DeviceError, match=r"there is no .* device 7"):
        plait.compile(chain_model(), f"{target}@7")
    named, found = ("cuda:sm_80@1", "sm_75") if target == "cuda" else ("hip:gfx942", "gfx90a")
    with pytest.raises(plait.DeviceError, match=f"is {found}"):
        assert_chains(plait.compile(chain_model(), named), 4)


FALLIBLE = {
    "cuda": """compile cuModuleLoadData cuModuleGetFunction cuMemAlloc_v2 cuStreamCreate
        cuMemcpyHtoDAsync_v2 cuLaunchKernel cuGraphLaunch cuMemcpyDtoHAsync_v2
        cuStreamSynchronize""",
    "hip": """compile hipModuleLoadData hipMalloc hipStreamCreateWithFlags hipMemcpyHtoDAsync
        hipModuleLaunchKernel hipMemcpyDtoHAsync""",
}


@on(*EMULATED)
def test_any_call_may_fail_and_nothing_leaks(target):
    mock = Mock(target)
    assert_chains(chain(target), 7)
    chain.cache_clear()  # Or the programs below would share its weights, and allocate nothing.
    kinds = ["stream", "module", "function", "program", "graph", "graph instance", "contexts"]
    gc.collect()
    before = [mock[kind] for kind in kinds]

    def use():
        program = plait.compile(chain_model(), target)
        try:
            for _ in range(2):
                assert_chains(program, 7)
        except plait.DeviceError:
            assert_chains(program, 7)
            raise

    for function in FALLIBLE[target].split():
        mock.inject(function, UNKNOWN)
        if function.endswith(("Alloc_v2", "Malloc")):  # It is tried again with the pool emptied.
            mock.set_capacity(0)
        try:
            with pytest.raises(plait.DeviceError, match=r"error 999|out of memory"):
                use()
        finally:
            mock.inject(function, 0)
            mock.set_capacity()
    use()
    gc.collect()
    assert [mock[kind] for kind in kinds] == before

    held = mock["bytes"]
    use()
    assert mock["bytes"] == held


@on(*EMULATED)
def test_idle_memory_is_freed_before_running_out(target):
    mock = Mock(target)
    assert_chains(chain(target), 7)
    plait.to_device(np.zeros(1 << 22, np.uint8), target)
    mock.set_capacity(mock["bytes"])
    try:
        assert_chains(chain(target), 3000)
        with pytest.raises(
            plait.DeviceError, match=r"Emulated .* is out of memory: \d+ more bytes"
        ):
            chain(target)(np.ones((1 << 22, 3), np.float32))
        assert_chains(chain(target), 7)
    finally:
        mock.set_capacity()


@on("emulated-cuda")
def test_each_tensor_can_have_a_buffer_of_just_its_size(target):
    mock = Mock(target)
    gc.collect()
    with patch.dict(os.environ, PLAIT_SEPARATE_BUFFERS="1"):
        program = plait.compile(chain_model(), target)
    assert_chains(program, 7)
    names = ["cuMemAlloc_v2", "cuMemFree_v2", "bytes allocated", "bytes"]
    tensors = STAGES + 1
    expected = [tensors, tensors, tensors * 7 * 3 * 4, 0]
    assert calls_during(mock, names, lambda: assert_chains(program, 7)) == expected


@on(*EMULATED)
def test_dropping_things_leaves_a_capture_alone(target):
    mock = Mock(target)
    program = plait.compile(build("float[n, 3] x0", LAYERS, f"x{STAGES}", w=W + 1), target)
    program(normal(7, 3))
    large, lent = (plait.to_device(np.zeros(1100 << 20, np.uint8), target) for _ in range(2))
    lent.__dlpack__(stream=77)
    held = mock["bytes"]
    mock["capturing"] = 1
    try:
        del program, large, lent
        gc.collect()
    finally:
        mock["capturing"] = 0
    assert 1 << 30 < held - mock["bytes"] < 2 << 30
    plait.to_device(normal(3), target)
    assert held - mock["bytes"] > 2 << 30


def why_it_does_not_run(target):
    with pytest.raises(plait.DeviceError) as raised:
        plait.compile(chain_model(), target)
    return str(raised.value)


def test_an_old_driver_is_named():
    settings = {"PLAIT_LIBRARY_PATH": MOCKS / "all", "PLAIT_MOCK_DRIVER_VERSION": 11080}
    assert "for CUDA 11.8" in in_new_process("emulated-cuda", why_it_does_not_run, **settings)


def test_a_loader_without_drivers_is_named(tmp_path):
    reason = in_new_process("pocl", why_it_does_not_run, OCL_ICD_VENDORS=tmp_path)
    assert "finds no device" in reason


def description(target):
    return next(info.description for info in plait.targets() if info.name == target and info.runs)


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="ROCm's own libraries would be found first")
def test_libraries_are_found_in_pythons_packages(tmp_path, monkeypatch):
    (tmp_path / "torch/lib").mkdir(parents=True)
    for name in ["libamdhip64.so", "libhiprtc.so"]:
        (tmp_path / "torch/lib" / name).symlink_to(MOCKS / "libplait_mocks.so")
    monkeypatch.syspath_prepend(tmp_path)
    assert in_new_process("hip", description) == "Emulated CDNA 2"


def compiler_in_use(target):
    plait.compile(build("float[n] x", "y = Neg(x)"), f"{target}@1")
    return [
        name
        for name in ("12", "13")
        if f"/libnvrtc.so.{name}" in Path("/proc/self/maps").read_text()
    ]


@pytest.mark.parametrize(("architecture", "version"), [("sm_70", "12"), ("sm_90", "13")])
def test_an_old_device_gets_the_nvrtc_that_knows_it(architecture, version, tmp_path):
    for name in ["libnvrtc.so.12", "libnvrtc.so.13"]:
        shutil.copy(MOCKS / "libplait_mocks.so", tmp_path / name)
    settings = {
        "PLAIT_LIBRARY_PATH": f"{tmp_path}:{MOCKS / 'drivers'}",
        "PLAIT_MOCK_ARCHITECTURE": architecture,
    }
    assert in_new_process("emulated-cuda", compiler_in_use, **settings) == [version]


def multiplies_in_f16(target):
    model = build("float16[70, 40] a, float16[40, 72] b", "y = MatMul(a, b)")
    a, b = normal(70, 40).astype(np.float16), normal(40, 72).astype(np.float16)
    program = plait.compile(model, target)
    np.testing.assert_allclose(program(a, b), a.astype("f4") @ b, atol=2e-2)
    return program.kernels[0].source


@pytest.mark.parametrize(
    ("platform", "architecture", "instruction"),
    [
        ("emulated-cuda", "sm_75", "mma_m16n8k8_f16"),
        ("emulated-hip", "gfx950:sramecc+:xnack-", "mfma_16x16x16_f16"),
        ("emulated-hip", "gfx908", "mfma_16x16x16_f16"),
    ],
)
def test_other_devices_take_their_matrix_instructions(platform, architecture, instruction):
    assert instruction in in_new_process(
        platform, multiplies_in_f16, PLAIT_MOCK_ARCHITECTURE=architecture
    )


def fuses_wide_heads(target):
    inputs = "float[1, 2, 4, 512] q, float[1, 2, 9, 512] k, float[1, 2, 9, 256] v"
    model = build(inputs, "y = Attention(q, k, v)", opset=23)
    return [len(plait.compile(model, name).kernels) == 1 for name in (target, "cuda:sm_80")]


def test_a_device_that_is_present_gives_all_its_shared_memory():
    found = in_new_process("emulated-cuda", fuses_wide_heads, PLAIT_MOCK_ARCHITECTURE="sm_80")
    assert found == [True, False]


def runs_on_more_weights_than_a_buffer_holds(target):
    side = 4096
    weights = {f"w{n}": np.full((side, side), (n + 1) / side, np.float32) for n in range(5)}
    body = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(5))
    program = plait.compile(build(f"float[1, {side}] x0", body, "x5", **weights), target)
    return float(program(np.ones((1, side), np.float32)).mean())


def test_weights_may_exceed_opencls_largest_buffer():
    """With 1 GB, PoCL's is 256 MB."""
    found = in_new_process("pocl", runs_on_more_weights_than_a_buffer_holds, POCL_MEMORY_LIMIT=1)
    assert found == 120


def real_images(target):
    for ordinal in range(3 if target == "cuda" else 2):
        plait.compile(build("float[n] x", "y = Neg(x)"), f"{target}@{ordinal}")
    return Mock(target)["real images"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_the_real_nvrtc_is_found_and_gives_images():
    toolkit = Path(shutil.which("nvcc")).parents[1]
    settings = {"PLAIT_LIBRARY_PATH": MOCKS / "drivers", "CUDA_HOME": toolkit}
    assert in_new_process("emulated-cuda", real_images, **settings) >= 3


@pytest.mark.skipif(not (CACHE / "hip/lib/libhiprtc.so").exists(), reason="needs hiprtc")
def test_the_real_hiprtc_is_found_and_gives_images():
    settings = {"PLAIT_LIBRARY_PATH": MOCKS / "drivers", "ROCM_PATH": CACHE / "hip"}
    assert in_new_process("emulated-hip", real_images, **settings) >= 2
