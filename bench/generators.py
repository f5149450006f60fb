"""plait and its peers as greedy generators. Each is imported only if it is opened."""

import os
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class Side(NamedTuple):
    title: str
    # From a prompt to the tokens that follow. Any setting up is done before the first is asked for.
    tokens: Callable[[list[int]], Iterator[int]]


def open_plait(folder: Path, threads: int, length: int) -> Side:
    from plait.generate import Generator

    generator = Generator(folder, threads=threads)
    next(generator.chat("Hello", max_new_tokens=1), None)  # The peers load their tokenizers too.
    return Side("plait", lambda prompt: generator.tokens(prompt, temperature=0, stop_at_end=False))


def genai_sequences(folder: Path, threads: int) -> Callable[[int], Any]:
    """Makes one of genai's generators, for a sequence of up to so many tokens."""
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    session = f'{{"intra_op_num_threads": {threads}}}'
    config.overlay(f'{{"model": {{"decoder": {{"session_options": {session}}}}}}}')
    model = genai.Model(config)

    def start(length: int) -> Any:
        options = genai.GeneratorParams(model)
        options.set_search_options(do_sample=False, min_length=length, max_length=length)
        return genai.Generator(model, options)

    return start


def open_genai(folder: Path, threads: int, length: int) -> Side:
    start = genai_sequences(folder, threads)

    def following(generator: Any, prompt: list[int]) -> Iterator[int]:
        generator.append_tokens(np.array(prompt, np.int32))
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    title = f"onnxruntime-genai {version('onnxruntime-genai')}"
    return Side(title, lambda prompt: following(start(length), prompt))


def open_llama(file: Path, threads: int, length: int, has_f32_cache: bool = False) -> Side:
    """With flash attention. Its title names the vector instructions that it was built to use."""
    import llama_cpp

    kind = llama_cpp.GGML_TYPE_F32 if has_f32_cache else llama_cpp.GGML_TYPE_F16
    model = llama_cpp.Llama(
        str(file),
        n_ctx=length,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=True,
        type_k=kind,
        type_v=kind,
        verbose=False,
    )

    def following(new: list[int]) -> Iterator[int]:
        model.reset()
        while True:
            model.eval(new)
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            new = [int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax())]
            yield new[0]

    about = llama_cpp.llama_print_system_info().decode()
    vectors = ", ".join(re.findall(r"\b((?:AVX|NEON|SVE|DOTPROD|AMX)\w*) = 1", about))
    build = f"with {vectors}" if vectors else "WITHOUT vector kernels, so far below its real speed"
    return Side(f"llama.cpp of llama-cpp-python {llama_cpp.__version__}, {build}", following)
