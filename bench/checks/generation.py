"""Checks `plait.generate` against onnxruntime-genai and transformers.

On SmolLM2's int4 file, perplexity must be within 1% of genai's, whether the text is read as prompts
or a token at a time. On its f32 export, greedy tokens must be those of transformers. A tiny model
of each other family must give genai's logits in f32; in int4, its error against those may be at
most 1.1 times genai's.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import plait
from bench import report
from bench.generators import genai_sequences
from bench.models.decoders import FAMILIES, checkpoint, genai_folder
from bench.models.feeds import Feeds
from bench.models.samples import Floats
from bench.reference import compare, compare_quantized
from plait.generate import Generator

WINDOW, WINDOWS = 1024, 3
QUESTIONS = ["What is a compiler?", "Écris un poème sur la mer.", "Give me a recipe for bread."]
ANSWER_TOKENS = 64
# A family's model reads this many tokens as a prompt, and then takes steps, past its window.
PROMPT, STEPS = 40, 40

# Whether it holds, and what was found.
Verdict = tuple[bool, str]


def prose(folder: Path) -> list[int]:
    """Pages of Python's manual, which every installation has."""
    text = " ".join(" ".join(topics[name].split()) for name in ("objects", "naming", "types"))
    return list(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids)


def _loss(logits: Floats, token: int) -> float:
    shifted = logits.astype(np.float64) - logits.max()
    return float(np.log(np.exp(shifted).sum()) - shifted[token])


def perplexity(threads: int) -> Verdict:
    folder = genai_folder("smollm2")
    windows = np.reshape(prose(folder)[: WINDOWS * WINDOW], (WINDOWS, WINDOW))
    start = genai_sequences(folder, threads)
    generator = Generator(folder, threads=threads)
    empty = {
        tensor.name: np.zeros([n if isinstance(n, int) else 0 for n in tensor.shape or ()], "f4")
        for tensor in generator.programs[0].inputs
    }
    pins = {"batch_size": 1, "kv_cache_dim": empty["past_key_values.0.key"].shape[-1]}
    program = plait.compile(folder / "model.onnx", threads=threads, dims=pins)

    def by_genai(ids: Any) -> Any:
        sequence = start(WINDOW)
        sequence.append_tokens(ids.astype(np.int32))
        return sequence.get_output("logits")[0]

    def as_prompt(ids: Any) -> Any:
        feeds = {"input_ids": ids[None], "attention_mask": np.ones_like(ids)[None]}
        return program.run(empty | feeds)["logits"][0]

    def in_steps(ids: Any) -> Any:
        return (generator.logits(ids[:n]) for n in range(1, len(ids) + 1))

    def of(read: Callable[[Any], Any]) -> float:
        pairs = (zip(read(ids[:-1]), ids[1:], strict=True) for ids in windows)
        return float(np.exp(np.mean([_loss(*pair) for some in pairs for pair in some])))

    theirs, *ours = map(of, (by_genai, as_prompt, in_steps))
    found = f"{ours[0]:.3f} as prompts and {ours[1]:.3f} in steps; genai's is {theirs:.3f}"
    return all(abs(one / theirs - 1) <= 0.01 for one in ours), f"{windows.size:,} tokens: {found}"


def greedy(threads: int) -> Verdict:
    import torch
    import transformers

    torch.set_num_threads(threads)
    source = checkpoint("smollm2")
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    generator = Generator(genai_folder("smollm2", "fp32"), threads=threads)
    messages, count = [], 0
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        whole = model.generate(
            torch.tensor([prompt]), do_sample=False, max_new_tokens=ANSWER_TOKENS
        )
        expected = [
            token for token in whole[0, len(prompt) :].tolist() if token != tokenizer.eos_token_id
        ]
        answer = "".join(generator.chat(messages, temperature=0, max_new_tokens=ANSWER_TOKENS))
        tokens = list(generator.tokens(prompt, temperature=0, max_new_tokens=ANSWER_TOKENS))
        if (tokens, answer) != (expected, tokenizer.decode(expected)):
            return False, f"to {question!r} the answer is {answer!r}: {tokens}, and not {expected}"
        messages.append({"role": "assistant", "content": answer})
        count += len(tokens)
    return True, f"the same {count} tokens and text, in a chat of {len(QUESTIONS)} turns"


def family(name: str, threads: int) -> Verdict:
    def both(precision: str) -> tuple[Feeds, Feeds]:
        folder = genai_folder(name, precision)
        ids = prose(folder)[: PROMPT + STEPS]
        generator = Generator(folder, threads=threads)
        sequence = genai_sequences(folder, threads)(len(ids) + 1)
        ours, theirs = [], []
        for first, end in pairwise([0, *range(PROMPT, len(ids) + 1)]):
            sequence.append_tokens(np.array(ids[first:end], np.int32))
            theirs.append(np.array(sequence.get_output("logits")[0, -1]))
            ours.append(generator.logits(ids[:end]))
        return {"logits": np.array(ours)}, {"logits": np.array(theirs)}

    ours, exact = both("fp32")
    error, fault = compare(ours, exact)
    our_error, their_error, quantized_fault = compare_quantized(*both("int4"), exact)
    found = (
        f"f32 within {error:.1e}; int4 is {our_error:.3f} from f32, and genai's {their_error:.3f}"
    )
    return not (fault or quantized_fault), found


CHECKS: dict[str, Callable[[int], Verdict]] = {
    "perplexity": perplexity,
    "greedy": greedy,
    **{name: partial(family, name) for name in FAMILIES},
}


def main(arguments: list[str] | None = None) -> int:
    parser = report.command_line("python -m bench.checks.generation", __doc__, CHECKS)
    options = report.parse(parser, arguments, CHECKS)
    status = 0
    for threads in options.threads:
        print(f"{report.heading(threads)}\n\n| Check | Result | Found |\n| --- | --- | --- |")
        for name in options.workloads:
            try:
                holds, found = CHECKS[name](threads)
            except plait.Error as error:
                holds, found = False, " ".join(str(error).split())[:200]
            report.print_row([name, "ok" if holds else "**fails**", found])
            status |= not holds
    return status


if __name__ == "__main__":
    sys.exit(main())
