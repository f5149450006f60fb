"""Finds the sentences that are closest in meaning to a question, with MiniLM."""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import plait

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Knead the dough until it is smooth, then leave it somewhere warm.",
    "The river rose overnight, and by morning the lower bridge was closed.",
    "Owls hunt mostly by ear, and can find a mouse under the snow.",
    "The telescope gathers light with a mirror instead of a lens.",
]


class Embedder:
    def __init__(self, threads: int | None = None) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_padding()
        # This one compilation serves every batch size and length.
        model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        self.program = plait.compile(model, threads=threads)

    def __call__(self, sentences: list[str]) -> NDArray[np.float32]:
        """A vector of length 1 for each."""
        encoded = self.tokenizer.encode_batch(sentences)
        ids = np.array([sentence.ids for sentence in encoded])
        mask = np.array([sentence.attention_mask for sentence in encoded])
        tokens = self.program(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        sums = tokens.sum(axis=1, where=mask[:, :, None] == 1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="How do I make bread?")
    question = parser.parse_args().question

    embed = Embedder()
    scores = embed(SENTENCES) @ embed([question])[0]
    print(question)
    for score, sentence in sorted(zip(scores, SENTENCES, strict=True), reverse=True):
        print(f"{score:6.2f}  {sentence}")


if __name__ == "__main__":
    main()
