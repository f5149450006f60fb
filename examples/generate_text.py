"""Answers a question with SmolLM2-135M, a token at a time."""

import argparse
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import plait
from bench.models import model_path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
HEADS, HEAD_SIZE = 3, 64  # Of the keys and values.


def continuation(program: plait.Program, prompt: list[int]) -> Iterator[int]:
    """The likeliest next token, without end. One program reads the prompt and takes every step."""
    names = [tensor.name for tensor in program.inputs if tensor.name.startswith("past_key_values")]
    cache = dict.fromkeys(names, np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32))
    new, length = prompt, 0
    while True:
        length += len(new)
        mask = np.ones((1, length), np.int64)
        outputs = program.run({"input_ids": np.array([new]), "attention_mask": mask, **cache})
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in names}
        new = [int(outputs["logits"][0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="In one sentence, what is a compiler?")
    parser.add_argument("--tokens", type=int, default=64, help="the most to write (default: 64)")
    arguments = parser.parse_args()

    # The first time, this exports the model from PyTorch to ONNX.
    program = plait.compile(model_path("smollm2"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt = tokenizer.encode(CHAT.format(arguments.question)).ids

    print(arguments.question)
    text = DecodeStream()
    for _, token in zip(range(arguments.tokens), continuation(program, prompt), strict=False):
        if token == tokenizer.token_to_id("<|im_end|>"):
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
