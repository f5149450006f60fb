"""Every kernel of an encoder and of a residual network compiles with the vendors' own compilers."""

import os

import pytest

from bench.models import model_path
from support.codes import blocked, dequantized_convolution, integer_product
from support.graphs import build, normal
from support.masks import banded
from support.networks import encoder, residual_network
from vendor_compilers import CompileError, compile_kernels, local_memory

TARGETS = ["cuda:sm_80", "cuda:sm_90", "hip:gfx90a", "hip:gfx942", "opencl:dg2", "opencl:pvc"]


@pytest.fixture
def compile_model(command, tmp_path):
    def run(path, target, precision, *flags, options=()):
        command(
            "compile", path, "--target", target, "--precision", precision, *flags, "--emit", "to"
        )
        text = next((tmp_path / "to").glob("model.*")).read_text()
        log = compile_kernels(target, text, *options)
        if target.startswith("cuda"):
            kernels = local_memory(log)
            assert len(kernels) == text.count("__global__") > 0
            assert {kernel: size for kernel, size in kernels.items() if size > 0} == {}

    return run


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        ("cuda:sm_80", "f32"),
        ("cuda:sm_90", "f32"),
        ("cuda:sm_80", "f16"),
        ("cuda:sm_90", "f16"),
        ("hip:gfx90a", "f32"),
        ("hip:gfx90a", "f16"),
        ("opencl:dg2", "f32"),
        ("opencl:pvc", "f16"),
    ],
)
@pytest.mark.parametrize(
    ("model", "sizes"), [(encoder, ["batch=2", "length=100"]), (residual_network, ["batch=1"])]
)
def test_pinned_sizes(model, sizes, target, precision, save, compile_model):
    compile_model(save(model()), target, precision, *(f"--dim={size}" for size in sizes))


def recurrent():
    weights = {"w": normal(1, 512, 64), "r": normal(1, 512, 128)}
    return build("float[n, 1, 64] x", "y = LSTM<hidden_size = 128>(x, w, r)", **weights)


FEATURES = {
    "4 bits": lambda: blocked(element="float16", depth=1024, columns=2048, has_zero_points=True),
    "bytes": lambda: integer_product(1024, 2048),
    "convolution of bytes": lambda: dequantized_convolution(56, 64),
    "window": lambda: banded(100, 0),
    "recurrent": recurrent,
}


@pytest.mark.parametrize("target", ["cuda:sm_75", "cuda:sm_90", "hip:gfx90a", "opencl:dg2"])
@pytest.mark.parametrize("name", FEATURES)
def test_codes_ranges_and_loops(name, target, save, compile_model):
    compile_model(save(FEATURES[name]()), target, "f16" if name == "window" else "f32")


def test_any_sizes(save, compile_model):
    """There is then a kernel for each range of sizes, and so several times as many."""
    compile_model(save(encoder()), "cuda:sm_80", "f16")


if "PLAIT_REAL_MODELS" in os.environ:

    @pytest.mark.parametrize("precision", ["f32", "f16"])
    @pytest.mark.parametrize("target", TARGETS)
    @pytest.mark.parametrize("name", ["minilm", "resnet18"])
    def test_real_models(name, target, precision, compile_model):
        compile_model(model_path(name), target, precision)

    @pytest.mark.parametrize("target", ["cuda:sm_80", "hip:gfx908", "hip:gfx942", "opencl:pvc"])
    @pytest.mark.parametrize("name", FEATURES)
    def test_more_architectures(name, target, save, compile_model):
        compile_model(save(FEATURES[name]()), target, "f16" if name == "window" else "f32")

    @pytest.mark.parametrize("target", ["cuda:sm_90", "hip:gfx942", "opencl:dg2"])
    def test_wide_indices(target, save, compile_model):
        compile_model(save(encoder()), target, "f16", options=["-DPLAIT_WIDE"])


@pytest.mark.parametrize("target", ["cuda:sm_80", "hip:gfx90a", "opencl:dg2"])
def test_a_mistake_is_refused(target):
    with pytest.raises(CompileError, match="undeclared_name"):
        compile_kernels(target, "void f() { undeclared_name = 1; }")


def test_an_array_outside_registers_is_noticed():
    text = """extern "C" __global__ void k(int* at) {
        int own[64];
        for (int i = 0; i < 64; ++i) own[at[i]] = i;
        *at = own[at[64]];
    }"""
    assert local_memory(compile_kernels("cuda:sm_80", text)) == {"k": 256}


def test_hoppers_products_are_not_serialised(save, command, tmp_path):
    """ptxas makes each wgmma wait for the last if it cannot prove the sums untouched meanwhile."""
    flags = ["--target=cuda:sm_90", "--precision=f16", "--dim=batch=32", "--dim=length=128"]
    command("compile", save(encoder()), *flags, "--emit", "to")
    text = (tmp_path / "to/model.cu").read_text()
    assert "wgmma.mma_async.sync.aligned.m64n256k16" in text
    log = compile_kernels("cuda:sm_90a", text)
    assert "wgmma" not in log
    assert not any(local_memory(log).values())
